//! Keeps a URL's password out of the output.

use std::ffi::OsString;

use anyhow::ensure;
use percent_encoding::percent_decode_str;

const URL_FLAGS: [&str; 3] = ["--broker", "--url", "--management-url"];

/// A login, an option such as `password=`, or the management UI's `#/login/USER/PASSWORD`.
pub fn may_hold_password(url: &str) -> bool {
    let letters = percent_decode_str(url).filter(u8::is_ascii_alphabetic);
    let letters: String = letters.map(|letter| char::from(letter.to_ascii_lowercase())).collect();
    url.contains(['@', '#']) || (url.contains('=') && letters.contains("pass"))
}

/// Runs before the parser, because its errors and those of the commands quote what they were given.
pub fn refuse_misplaced(arguments: impl IntoIterator<Item = OsString>) -> anyhow::Result<()> {
    let mut follows_url_flag = false;
    for (position, argument) in arguments.into_iter().enumerate().skip(1) {
        let text = argument.to_string_lossy();
        let is_in_place = follows_url_flag || text.split_once('=').is_some_and(|(flag, _)| URL_FLAGS.contains(&flag));
        // The second is a .NET connection string.
        let is_url = text.contains("://") || text.to_ascii_lowercase().contains(",password=");
        ensure!(
            is_in_place || !(is_url && may_hold_password(&text)),
            "argument {position} is a URL that may hold a password: only init takes one, with --broker or --management-url"
        );
        follows_url_flag = URL_FLAGS.contains(&&*text);
    }
    Ok(())
}
