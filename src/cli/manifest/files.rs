//! Finds and reads files, and decodes their text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::problem::Problems;

pub const MAX_BYTES: usize = 16 << 20;

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub fn name(path: &Path) -> String {
    let text = path.display().to_string();
    if is_stdin(path) {
        "<stdin>".into()
    } else if text.contains("://") {
        // A URL in the wrong place may hold a password.
        "<a URL, where a file is expected>".into()
    } else {
        text
    }
}

/// Replaces each folder by the manifests directly in it.
pub fn expand(paths: &[PathBuf], problems: &mut Problems) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in paths {
        if is_stdin(path) || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        match manifests_in(path) {
            Ok(found) if found.is_empty() => {
                problems.add(format!("{}: no .yaml, .yml or .json file is directly in this folder", name(path)));
            }
            Ok(found) => files.extend(found),
            Err(error) => problems.add(format!("{}: cannot be read: {error}", name(path))),
        }
    }
    files
}

fn manifests_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| {
        let extension = path.extension().unwrap_or_default();
        // Editors and archivers leave their own files under hidden names.
        let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known)) && !hidden && !path.is_dir()
    });
    paths.sort();
    Ok(paths)
}

pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    let unreadable = |error| format!("cannot be read: {error}");
    let source: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(unreadable)?) };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > MAX_BYTES {
        return Err(format!("larger than the limit of {} MiB: split it into several files", MAX_BYTES >> 20));
    }
    Ok(bytes)
}

/// Decodes UTF-8, or the encoding that a byte order mark names.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // UTF-16 without its mark is valid UTF-8, with a NUL beside each letter.
    if let Some(at) = text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        let line = 1 + text[..at].matches('\n').count();
        return Err(format!("line {line} is not UTF-8 text: save the file as UTF-8"));
    }
    // Files that were joined keep their marks, and kubectl reads them.
    Ok(text.replace("\n\u{feff}", "\n"))
}
