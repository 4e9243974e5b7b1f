//! Confinement on macOS, by a `sandbox-exec` profile that denies all that it does not name.

use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::process::Command;

use rustix::io::{FdFlags, fcntl_setfd};

use super::{Interpreter, StartError};

pub const NEEDS: &str =
    "Run the gateway in its container, and reach it with `rpcgate stdio --connect`";

const PROFILE: &str = r#"(version 1)
(deny default)
(allow file-read-metadata)
(allow process-info* (target self))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "kern.os") (sysctl-name "kern.hostname" "kern.version"))
(allow file-read* (literal "/") (literal "/dev/urandom"))
(allow file-read* file-map-executable (subpath "/usr/lib") (subpath "/System/Library") (subpath "/System/Volumes/Preboot/Cryptexes"))
"#;
/// A descriptor that the gateway itself inherited is a low one.
const INHERITED_BELOW: i32 = 1024;

/// The interpreter's command, and what is left to do between fork and exec.
pub fn command(
    interpreter: &Interpreter,
) -> Result<
    (
        Command,
        impl FnMut() -> io::Result<()> + Send + Sync + use<>,
    ),
    StartError,
> {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    let mut profile = PROFILE.to_owned();
    let readable = interpreter.readable.iter().map(|path| (path, ""));
    for (index, (path, more)) in readable
        .chain(
            interpreter
                .runnable
                .iter()
                .map(|path| (path, "process-exec")),
        )
        .enumerate()
    {
        // As a parameter, a path needs no quoting.
        command.arg("-D").arg(OsString::from_iter([
            format!("P{index}=").into(),
            path.clone().into_os_string(),
        ]));
        profile += &format!(
            "(allow file-read* file-map-executable {more} (subpath (param \"P{index}\")))\n"
        );
    }
    command.arg("-p").arg(profile).arg(&interpreter.program);
    let close_inherited = || {
        for number in 3..INHERITED_BELOW {
            // SAFETY: on a number that is not open, the call only fails.
            #[allow(unsafe_code)]
            let _may_be_closed =
                fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC);
        }
        Ok(())
    };
    Ok((command, close_inherited))
}
