//! Hands a check to libFuzzer, from inside a test. `run.sh` links the library and sets the variables.

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, fs, process, ptr, slice, thread};

use crate::Inputs;

/// An input that takes this long, or up to twice as long, is a fault.
const INPUT_TIMEOUT: Duration = Duration::from_secs(10);

type Check = Box<dyn Fn(&[u8]) -> bool + Send + Sync>;

static CHECK: OnceLock<Check> = OnceLock::new();
static CHECKED: AtomicU64 = AtomicU64::new(0);

/// Being generic, it names libFuzzer to the linker only in a build that calls it.
#[expect(unsafe_code, reason = "libFuzzer has a C interface")]
pub fn run(inputs: Inputs<'_>, check: impl Fn(&[u8]) -> bool + Send + Sync + 'static) {
    type Callback = extern "C" fn(*const u8, usize) -> c_int;
    unsafe extern "C" {
        fn LLVMFuzzerRunDriver(count: *mut c_int, arguments: *mut *const *const c_char, callback: Callback) -> c_int;
    }
    /// A panic cannot leave this function, so it aborts, and libFuzzer saves the input.
    extern "C" fn check_one(data: *const u8, size: usize) -> c_int {
        // SAFETY: libFuzzer passes a live allocation of `size` bytes.
        CHECK.wait()(unsafe { slice::from_raw_parts(data, size) });
        CHECKED.fetch_add(1, Relaxed);
        0
    }

    assert!(CHECK.set(Box::new(check)).is_ok(), "libFuzzer runs one target in a process");
    thread::spawn(abort_when_stuck);
    let arguments: Vec<_> = prepare(inputs).into_iter().map(|text| CString::new(text).expect("no NUL")).collect();
    let pointers: Vec<_> = arguments.iter().map(|argument| argument.as_ptr()).chain([ptr::null()]).collect();
    // SAFETY: the arguments are as `main` gets them, and outlive the call.
    let status = unsafe { LLVMFuzzerRunDriver(&mut (arguments.len() as c_int), &mut pointers.as_ptr(), check_one) };
    assert_eq!(status, 0);
}

/// Writes the first inputs and the dictionary, and returns libFuzzer's command line.
fn prepare(inputs: Inputs<'_>) -> Vec<String> {
    let [folder, flags] = ["QUEUEWAKE_FUZZ_FOLDER", "QUEUEWAKE_FUZZ_FLAGS"].map(|name| env::var(name).expect(name));
    let write = |name: &str, text: &str| fs::write(format!("{folder}/{name}"), text).expect("the folder is writable");
    for (index, example) in inputs.examples.iter().enumerate() {
        write(&format!("corpus/example-{index}"), example);
    }
    let escaped = |word: &str| word.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    write("words", &inputs.words().map(|word| format!("\"{}\"\n", escaped(word))).collect::<String>());
    let places = [format!("-dict={folder}/words"), format!("-artifact_prefix={folder}/"), format!("{folder}/corpus")];
    ["fuzz"].into_iter().chain(flags.split_whitespace()).map(String::from).chain(places).collect()
}

/// libFuzzer's own `-timeout` works only on the main thread, where no test runs.
fn abort_when_stuck() {
    loop {
        let before = CHECKED.load(Relaxed);
        thread::sleep(INPUT_TIMEOUT);
        if CHECKED.load(Relaxed) == before {
            eprintln!("one input has taken over {INPUT_TIMEOUT:?}");
            process::abort();
        }
    }
}
