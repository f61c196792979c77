//! A job framework's real library, behind its driver in `tests/frameworks/NAME`.
//!
//! A driver takes a URL, a verb and that verb's options as JSON. It prints one JSON value, or works until it is ended.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::programs::workspace;
use crate::{LONG_TIMEOUT, Process};

/// A driver, pointed at one broker.
pub struct Library {
    name: String,
    /// The interpreter, and all arguments up to the verb.
    words: Vec<OsString>,
}

impl Library {
    /// `driver.py`, in the environment made from the folder's `requirements.txt`.
    pub fn python(name: &str, url: &str) -> Self {
        Self::new(name, vec![installed(name).join("bin/python").into(), "-B".into()], "driver.py", url)
    }

    /// `driver.js`, which finds the packages of the folder's `package.json` through its first argument.
    pub fn node(name: &str, url: &str) -> Self {
        let mut library = Self::new(name, vec!["node".into()], "driver.js", url);
        library.words.insert(2, installed(name).into());
        library
    }

    /// `driver.rb`, with Debian's Sidekiq. Without that, the test is reported as skipped and should return.
    pub fn sidekiq(url: &str) -> Option<Self> {
        let library = Self::new("sidekiq", vec!["ruby".into()], "driver.rb", url);
        library.if_it_runs(&["-e", "require 'sidekiq'"], "ruby-sidekiq")
    }

    /// `driver.php`, with Debian's Laravel. Without that, the test is reported as skipped and should return.
    pub fn laravel(url: &str) -> Option<Self> {
        let library = Self::new("laravel", vec!["php".into()], "driver.php", url);
        let check = "require 'Illuminate/autoload.php'; new Redis;";
        library.if_it_runs(&["-r", check], "php-cli php-laravel-framework php-redis")
    }

    fn if_it_runs(self, check: &[&str], packages: &str) -> Option<Self> {
        if Command::new(&self.words[0]).args(check).output().is_ok_and(|output| output.status.success()) {
            return Some(self);
        }
        let test = std::thread::current().name().unwrap_or(&self.name).to_owned();
        let missing = format!("{test} needs `apt-get install {packages}`");
        assert!(std::env::var_os("QUEUEWAKE_LAB_NO_SKIP").is_none(), "{missing}");
        // The harness hides what a passing test gives to `eprintln!`, but not this.
        std::io::stderr().write_all(format!("SKIPPED: {missing}\n").as_bytes()).expect("report the skip");
        None
    }

    /// Any other driver, run by these words.
    pub fn new(name: &str, mut words: Vec<OsString>, driver: &str, url: &str) -> Self {
        words.extend([workspace().join("tests/frameworks").join(name).join(driver).into(), url.into()]);
        Self { name: name.to_owned(), words }
    }

    /// Runs a program of `tests/frameworks/ordinary` in place of the driver.
    pub fn ordinary(mut self, program: &str) -> Self {
        let driver = self.words.iter_mut().find(|word| word.to_string_lossy().contains("/driver."));
        *driver.expect("a library has a driver") = workspace().join("tests/frameworks/ordinary").join(program).into();
        self
    }

    /// The whole command line of a verb, such as for a pod.
    pub fn words(&self, verb: &str, options: &Value) -> Vec<String> {
        let words = self.words.iter().map(|word| word.to_string_lossy().into_owned());
        words.chain([verb.to_owned(), options.to_string()]).collect()
    }

    /// Runs a verb to its end, and returns the last line that it printed.
    pub async fn call(&self, verb: &str, options: Value) -> Value {
        let output = tokio::process::Command::from(self.command(verb, &options)).kill_on_drop(true).output();
        let output =
            tokio::time::timeout(LONG_TIMEOUT, output).await.expect("the driver ends").expect("run the driver");
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        assert!(output.status.success(), "{} {verb} {options} failed:\n{stdout}{stderr}", self.name);
        serde_json::from_str(stdout.lines().last().unwrap_or("null")).expect("the driver prints JSON")
    }

    /// Starts a verb that goes on, such as a worker.
    pub fn spawn(&self, verb: &str, options: Value) -> Process {
        Process::spawn(&self.name, &mut self.command(verb, &options))
    }

    fn command(&self, verb: &str, options: &Value) -> Command {
        let words = self.words(verb, options);
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command
    }
}

fn installed(name: &str) -> PathBuf {
    let path = workspace().join(".lab/libraries").join(name);
    assert!(path.is_dir(), "{} is missing: run `make libraries`", path.display());
    path
}
