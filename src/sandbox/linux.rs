//! Confinement on Linux. Landlock says which files can be read, and a seccomp allow-list that nothing else
//! can be done: Landlock alone would let `chmod` through.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    path_beneath_rules,
};
use libc::c_long;
use rustix::process::Signal;
use rustix::thread::{CapabilitiesSecureBits, CapabilitySet, CapabilitySets};
use seccompiler::SeccompCmpOp::{Eq, Le, MaskedEq};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use super::{Interpreter, StartError};

pub const NEEDS: &str = "It needs Linux 5.13 or later on x86-64 or Arm64, with Landlock enabled and allowed by any container runtime";

#[rustfmt::skip]
const ALWAYS: &[c_long] = &[
    libc::SYS_read, libc::SYS_readv, libc::SYS_pread64, libc::SYS_write, libc::SYS_writev, libc::SYS_lseek,
    libc::SYS_close, libc::SYS_dup, libc::SYS_dup3, libc::SYS_fstat, libc::SYS_newfstatat, libc::SYS_statx,
    libc::SYS_faccessat, libc::SYS_faccessat2, libc::SYS_readlinkat, libc::SYS_getdents64, libc::SYS_getcwd,
    libc::SYS_brk, libc::SYS_mmap, libc::SYS_mprotect, libc::SYS_mremap, libc::SYS_munmap,
    libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_rt_sigreturn, libc::SYS_sigaltstack,
    libc::SYS_clock_gettime, libc::SYS_clock_getres, libc::SYS_gettimeofday, libc::SYS_clock_nanosleep,
    libc::SYS_nanosleep, libc::SYS_ppoll, libc::SYS_pselect6, libc::SYS_futex, libc::SYS_restart_syscall,
    libc::SYS_getpid, libc::SYS_getppid, libc::SYS_gettid, libc::SYS_getuid, libc::SYS_geteuid, libc::SYS_getgid,
    libc::SYS_getegid, libc::SYS_getrandom, libc::SYS_set_tid_address, libc::SYS_set_robust_list, libc::SYS_rseq,
    libc::SYS_uname, libc::SYS_exit, libc::SYS_exit_group,
    // The filter is in force before the interpreter starts. Landlock lets no other program run.
    libc::SYS_execve,
];
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const OLDER: &[c_long] = &[
    libc::SYS_access, libc::SYS_arch_prctl, libc::SYS_dup2, libc::SYS_lstat, libc::SYS_poll, libc::SYS_readlink,
    libc::SYS_select, libc::SYS_stat,
];
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[c_long] = &[];

/// The interpreter's command, and what confines it between fork and exec.
pub fn command(
    interpreter: &Interpreter,
) -> Result<
    (
        Command,
        impl FnMut() -> io::Result<()> + Send + Sync + use<>,
    ),
    StartError,
> {
    let files = readable_files(interpreter)
        .map_err(|error| StartError::Rules(error.to_string()))?
        .ok_or_else(|| StartError::Rules("this kernel has no Landlock".into()))?;
    let calls = allowed_calls().map_err(|error| StartError::Rules(error.to_string()))?;
    let gateway = rustix::process::getpid();
    let lock_in = move || {
        let none = CapabilitySet::empty();
        rustix::thread::set_no_new_privs(true)?;
        // Or else the kernel takes root's exec for a gain of privileges, and forgets the personality below.
        let _is_not_root =
            rustix::thread::set_capabilities_secure_bits(CapabilitiesSecureBits::NO_ROOT);
        rustix::thread::set_capabilities(
            None,
            CapabilitySets {
                effective: none,
                permitted: none,
                inheritable: none,
            },
        )?;
        // It comes when the thread that forked ends, so scripts are started only from the runtime's own threads.
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if rustix::process::getppid() != Some(gateway) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        // SAFETY: these calls take only numbers. The landlock crate's own way to make the last may allocate.
        #[allow(unsafe_code)]
        let has_failed = unsafe {
            // Before Python 3.12 the hash of `None` is its address, which a replay must see alike. Some
            // containers refuse this.
            libc::personality(libc::ADDR_NO_RANDOMIZE as libc::c_ulong);
            libc::syscall(
                libc::SYS_close_range,
                3,
                u32::MAX,
                libc::CLOSE_RANGE_CLOEXEC,
            ) != 0
                || libc::syscall(libc::SYS_landlock_restrict_self, files.as_raw_fd(), 0) != 0
        };
        if has_failed || seccompiler::apply_filter(&calls).is_err() {
            Err(io::Error::last_os_error())
        } else {
            Ok(())
        }
    };
    Ok((Command::new(&interpreter.program), lock_in))
}

fn readable_files(interpreter: &Interpreter) -> Result<Option<OwnedFd>, RulesetError> {
    let rules = Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V5))?
        .create()?
        .add_rules(path_beneath_rules(
            &interpreter.readable,
            AccessFs::ReadFile | AccessFs::ReadDir,
        ))?
        .add_rules(path_beneath_rules(
            &interpreter.runnable,
            AccessFs::ReadFile | AccessFs::Execute,
        ))?;
    Ok(rules.into())
}

fn allowed_calls() -> Result<BpfProgram, BackendError> {
    let condition = |index, test: SeccompCmpOp, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64)
    };
    let rule = |index, test, value| SeccompRule::new(vec![condition(index, test, value)?]);
    // Older kernels' Landlock does not see a truncation.
    let only_reading = || MaskedEq((libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as u64);
    let no_new_limit = SeccompCondition::new(2, SeccompCmpArgLen::Qword, Eq, 0)?;

    let mut calls = BTreeMap::from_iter(ALWAYS.iter().chain(OLDER).map(|call| (*call, Vec::new())));
    calls.extend([
        (libc::SYS_openat, vec![rule(2, only_reading(), 0)?]),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, vec![rule(1, only_reading(), 0)?]),
        // Others would have a descriptor signal another process.
        (
            libc::SYS_fcntl,
            vec![
                rule(1, Le, libc::F_GETFL)?,
                rule(1, Eq, libc::F_DUPFD_CLOEXEC)?,
            ],
        ),
        (
            libc::SYS_ioctl,
            vec![
                rule(1, Eq, libc::TCGETS as i32)?,
                rule(1, Eq, libc::FIOCLEX as i32)?,
            ],
        ),
        (libc::SYS_madvise, vec![rule(2, Le, libc::MADV_FREE)?]),
        (
            libc::SYS_prlimit64,
            vec![SeccompRule::new(vec![condition(0, Eq, 0)?, no_new_limit])?],
        ),
    ]);
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(
        calls,
        refusal,
        SeccompAction::Allow,
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()
}
