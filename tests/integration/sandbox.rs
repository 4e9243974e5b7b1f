//! What a script cannot do. Every target is a file, socket or process of the test's own.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

fn gateway_with(settings: &str) -> (TestBackend, Gateway) {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_settings(&backend, &format!("[agent]\n{settings}"));
    (backend, gateway)
}

/// Runs each of `attempts`, which must raise an error of the system's.
#[track_caller]
fn assert_refused(gateway: &Gateway, setup: &str, attempts: &[String]) {
    let code = format!(
        "import os, socket, subprocess\n{setup}\nresult = []\nfor attempt in inputs['attempts']:\n  \
         try:\n    exec(attempt)\n    result.append(attempt)\n  except PermissionError: pass"
    );
    let play = gateway.agent().json(
        "run_script",
        json!({"code": code, "inputs": {"attempts": attempts}}),
    );
    assert_eq!(having("success", play)["result"], json!([]));
}

#[test]
fn a_script_can_neither_read_nor_change_a_file() {
    let (_backend, gateway) = gateway_with("");
    let folder = &gateway.process.folder;
    folder.write("mine/secret", "secret");
    let state = || {
        let about = std::fs::metadata(folder.join("mine/secret")).unwrap();
        (
            about.permissions().mode(),
            about.modified().unwrap(),
            folder.read("mine/secret"),
        )
    };
    let before = state();
    let attempts = [
        "open(file).read()",
        "os.listdir(folder)",
        "open(file, 'a')",
        "os.open(file, os.O_RDONLY | os.O_TRUNC)",
        "os.truncate(file, 0)",
        "os.chmod(file, 0o777)",
        "os.chown(file, os.getuid(), -1)",
        "os.utime(file, (1, 1))",
        "os.setxattr(file, 'user.a', b'b')",
        "os.rename(file, file + '2')",
        "os.link(file, file + '2')",
        "os.symlink(file, file + '2')",
        "os.remove(file)",
        "os.mkdir(file + '2')",
        "open(file + '2', 'x')",
        "open(f'/proc/{os.getppid()}/environ').read()",
    ];
    let setup = format!(
        "folder = {}\nfile = folder + '/secret'",
        json!(folder.join("mine"))
    );
    assert_refused(&gateway, &setup, &attempts.map(str::to_owned));
    assert_eq!(state(), before);
    assert_eq!(std::fs::read_dir(folder.join("mine")).unwrap().count(), 1);
}

#[test]
fn a_script_can_neither_open_a_socket_nor_start_or_signal_a_process() {
    let (backend, gateway) = gateway_with("");
    let tcp = TestBackend::echoing(Wire::Tcp);
    let port = tcp.address.rsplit(':').next().unwrap();
    let attempts = [
        &format!("socket.socket().connect(('127.0.0.1', {port}))"),
        &format!(
            "socket.socket(socket.AF_UNIX).connect({})",
            json!(backend.address.strip_prefix("unix:"))
        ),
        "socket.socket(type=socket.SOCK_DGRAM)",
        "socket.socketpair()",
        "os.fork() or os._exit(0)",
        "subprocess.run(['/bin/true'])",
        "os.posix_spawn('/bin/true', ['true'], {})",
        "os.execv('/bin/true', ['true'])",
        "os.kill(os.getppid(), 15)",
        "os.pidfd_open(os.getppid())",
        "import fcntl; fcntl.fcntl(0, fcntl.F_SETOWN, os.getppid())",
        "import resource; resource.prlimit(os.getppid(), resource.RLIMIT_CORE, (0, 0))",
    ];
    assert_refused(&gateway, "", &attempts.map(str::to_owned));
    assert_eq!((tcp.connections(), backend.connections()), (0, 0));
}

#[test]
fn a_script_has_no_environment_and_no_descriptor_of_the_gateways() {
    let folder = Gateway::folder_for(&TestBackend::echoing(Wire::Unix), "");
    let gateway = Gateway::from_process(
        folder.spawn_with(&[("SECRET", "s")], &["serve", "--listen", "127.0.0.1:0"]),
    );
    let code = "
import os, posix
def is_open(number):
    try: return bool(os.fstat(number))
    except OSError: return False
result = [dict(os.environ), b'SECRET' in posix.environ, list(filter(is_open, range(1024)))]";
    assert_eq!(
        gateway.agent().result_of(code),
        json!([{}, false, [0, 1, 2]])
    );
}

#[test]
fn a_script_does_not_outlive_the_gateway() {
    let (backend, gateway) = gateway_with("");
    gateway
        .agent()
        .start("import signal\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\nshop.read()\nwhile True: pass");
    backend.wait_for_requests(1);
    let [script] = gateway.process.children()[..] else {
        panic!("there is not just one child")
    };
    gateway.process.signal(Signal::KILL);
    let state =
        || std::fs::read_to_string(format!("/proc/{script}/status")).unwrap_or("State:\tZ".into());
    eventually(|| state().contains("State:\tZ").then_some(()));
}

#[test]
fn a_loop_an_allocation_or_a_flood_ends_only_its_script() {
    let (_backend, gateway) = gateway_with("cpu = '1s'\nmax_calls = 3\nmax_result = 1000");
    let agent = gateway.agent();
    let play = having("timed_out", agent.script("while True: pass"));
    assert_eq!(play["error"], "the script used up its 1s of CPU time");
    for (code, cause) in [
        (
            "import signal\nsignal.signal(signal.SIGXCPU, signal.SIG_IGN)\nwhile True: pass",
            "without a result",
        ),
        ("bytearray(300 << 20)", "MemoryError"),
        (
            "x = []\nwhile True: x.append(bytes(100_000))",
            "MemoryError",
        ),
        (
            "while True: print('x' * 100_000)",
            "printed more than 16 MiB",
        ),
        (
            "import os\nwhile True: os.write(0, b'x' * 100_000)",
            "sent more than 16 MiB",
        ),
        (
            "import os, time\nos.write(0, b'{}\\n')\ntime.sleep(99)",
            "wrote to the gateway's channel",
        ),
        (
            "while True: shop.read()",
            "limit of 3 calls (agent.max_calls)",
        ),
        ("result = 'x' * 999", "(agent.max_result)"),
        ("def f(): f()\nf()", "RecursionError"),
    ] {
        let play = having("failed", agent.script(code));
        assert_contains(play["error"].as_str().unwrap(), cause);
        assert!(play.to_string().len() < 20_000);
    }
    assert_eq!(
        agent.result_of("[shop.read() for _ in range(3)]\nresult = 'x' * 998"),
        "x".repeat(998)
    );
}

#[test]
fn a_script_past_the_limit_waits_for_a_place() {
    let (backend, gateway) = gateway_with("max_scripts = 1");
    let first = gateway.agent().start("shop.hold()");
    backend.wait_for_requests(1);
    let second = gateway.agent().start("result = 2");
    eventually(|| {
        (gateway
            .agent()
            .json("play_status", json!({"play_sid": second}))["status"]
            == "pending")
            .then_some(())
    });
    backend.release();
    having("success", gateway.agent().stopped(&first));
    assert_eq!(gateway.agent().stopped(&second)["result"], 2);
}

#[test]
fn even_the_hash_of_none_replays_alike() {
    let (_backend, gateway) = gateway_with("");
    let play = gateway
        .agent()
        .script("shop.read(value=hash(None))\nask('?')");
    having("success", gateway.agent().resume(&play, 1));
}

#[test]
fn a_shell_shim_is_followed_to_the_real_interpreter() {
    let (_backend, gateway) = gateway_with("python = './shim'");
    gateway
        .process
        .folder
        .write_program("shim", "#!/bin/sh\nexec python3 \"$@\"");
    assert_eq!(gateway.agent().result_of("result = 1"), 1);
}

#[test]
fn without_python_or_a_passing_self_check_scripts_are_off_and_the_rest_works() {
    // Its libraries seem to be everywhere, so the sandbox that is made for it lets a script read any file.
    let careless = "#!/bin/sh\npython3 \"$@\" | sed 's|\"readable\": \\[|&\"/\", |'";
    for (program, cause) in [
        (None, "Install Python 3.9 or later"),
        (Some(careless), r#"a script can ["read a file""#),
    ] {
        let (backend, gateway) = gateway_with("python = './python'");
        if let Some(program) = program {
            gateway.process.folder.write_program("python", program);
        }
        assert_contains(
            gateway
                .agent()
                .error("run_script", json!({"code": "shop.echo()"})),
            cause,
        );
        assert_contains(
            gateway
                .agent()
                .error("service_agent", json!({"task": "echo"})),
            cause,
        );
        assert_contains(gateway.process.folder.run(&["check"]).stdout, cause);
        assert!(backend.calls().is_empty());
        assert_eq!(gateway.call("echo", json!({"value": "on"})).text(), "on");
    }
}
