//! Builds commands, and finds their keys.

use redis::{Arg, Cmd, ToRedisArgs};

/// A command from a tuple of its words.
pub fn command(words: impl ToRedisArgs) -> Cmd {
    let mut command = Cmd::with_capacity(4, 64);
    command.arg(words);
    command
}

/// The one key of a command. It follows the verb, which for `XINFO` is two words.
pub fn key_of(command: &Cmd) -> &[u8] {
    let mut words = command.args_iter().map(|word| if let Arg::Simple(word) = word { word } else { &[] });
    let is_xinfo = words.next() == Some(b"XINFO");
    words.nth(usize::from(is_xinfo)).unwrap_or_default()
}
