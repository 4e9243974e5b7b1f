//! Backends that the gateway runs as child processes.

use std::io::Read;
use std::process::Command;

use crate::support::*;

/// Answers with its process id, except that `hold` makes it exit.
const LINES: &str = r#"
echo "started with $TOKEN" >&2
echo 'A banner'
while read -r line; do
  case $line in *'"hold"'*) exit 3;; esac
  id=${line#*'"id":'}
  echo '{"level":"error","error":"disk slow"}'
  echo "{\"id\":${id%%,*},\"msg\":\"working\"}"
  echo '{ still working'
  echo "{\"id\":${id%%,*},\"result\":$$}"
done"#;

fn start(script: &str, settings: &str) -> Gateway {
    let settings = format!(
        "[services.shop]\ncommand = ['sh', 'child.sh']\nspec = 's.json'\nprobe = false\n{settings}"
    );
    let folder = Folder::with(&[
        ("etc/gateway.toml", &settings),
        ("etc/child.sh", script),
        ("etc/s.json", &spec()),
    ]);
    Gateway::from_process(folder.spawn(&[
        "serve",
        "--config",
        "etc/gateway.toml",
        "--listen",
        "127.0.0.1:0",
    ]))
}

#[test]
fn a_child_starts_with_the_gateway_and_its_stderr_is_logged_without_secrets() {
    let gateway = start(LINES, "env.TOKEN = 'hunter2-token'");
    assert_eq!(
        gateway.process.wait_for_log("sh: started with "),
        "[hidden]"
    );
    assert_eq!(
        gateway.call("echo", "{}").text(),
        gateway.call("echo", "{}").text()
    );
    gateway.process.wait_for_log("A banner");
}

#[test]
fn a_child_that_exits_is_restarted_and_the_write_is_not_resent() {
    let gateway = start(LINES, "");
    let first = gateway.call("echo", "{}").text();
    assert_contains(
        gateway.call("hold", "{}").error_text(),
        "outcome is unknown",
    );
    gateway.process.wait_for_logs("sh: started", 2);
    assert_ne!(gateway.call("echo", "{}").text(), first);
    assert_eq!(
        gateway.process.wait_for_logs("ended with ", 1),
        ["exit status: 3"]
    );
}

#[test]
fn a_child_that_keeps_exiting_waits_longer_each_time_and_calls_fail_at_once() {
    let gateway = start("exit 1", "");
    gateway
        .process
        .wait_for_logs("ended with exit status: 1", 6);
    assert_contains(
        gateway.call("echo", "{}").error_text(),
        "it keeps exiting, and the log says why. The call was not sent",
    );
}

#[test]
fn a_missing_program_is_named_without_its_arguments() {
    let settings = "[services.shop]\ncommand = ['./nope', 'hunter2']\nspec = 's.json'";
    let gateway = Gateway::in_folder(&Folder::with(&[
        ("rpcgate.toml", settings),
        ("s.json", &spec()),
    ]));
    let error = gateway.call("echo", "{}").error_text();
    assert_contains(&error, "./nope: it cannot be started: No such file");
    assert!(!(error + &gateway.process.log()).contains("hunter2"));
}

#[test]
fn content_length_framing_works_in_both_directions() {
    let script = r#"
        while read -r name length && read -r blank; do
          body=$(dd bs=1 count="${length%?}" 2>/dev/null)
          id=${body#*'"id":'}
          reply="{\"id\":${id%%,*},\"result\":$body}"
          printf 'Content-Length: %d\r\n\r\n%s' ${#reply} "$reply"
        done"#;
    let gateway = start(script, "framing = 'content-length'");
    for id in 1..=2 {
        assert_eq!(
            gateway.call("echo", "{}").text(),
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"echo"}}"#)
        );
    }
}

#[test]
fn a_stubborn_child_and_its_own_children_end_with_the_gateway_even_if_that_is_killed() {
    for is_killed in [false, true] {
        // The pipe reads as ended only once every process that has it open has ended.
        let folder = Folder::with(&[]);
        let pipe = folder.join("pipe");
        assert!(
            Command::new("mkfifo")
                .arg(&pipe)
                .status()
                .unwrap()
                .success()
        );
        let gateway = start(
            &format!(
                "trap '' TERM; exec 3>{}; sleep 90 & echo up >&2; sleep 90; echo survived >&3",
                pipe.display()
            ),
            "",
        );
        let mut pipe = std::fs::File::open(pipe).unwrap();
        gateway.process.wait_for_log("sh: up");
        if is_killed {
            drop(gateway);
        } else {
            gateway.process.terminate();
            assert_eq!(gateway.process.finish().code, Some(0));
        }
        assert_eq!(pipe.read(&mut [0]).unwrap(), 0);
    }
}

#[test]
fn a_child_inherits_the_environment_but_no_credential_of_the_gateways() {
    let settings = "auth.keys.ada.key = '${ADA}'
        services.other = { backend = 'unix:a', headers.A = '${OTHER}' }
        services.shop = { command = ['sh', '-c', 'echo \"got $ADA$OTHER$RPCGATE_API_KEY$PLAIN\" >&2; cat'], spec = 's.json' }";
    let variables = [
        ("ADA", "a"),
        ("OTHER", "b"),
        ("RPCGATE_API_KEY", "c"),
        ("PLAIN", "d"),
    ];
    let folder = Folder::with(&[("rpcgate.toml", settings), ("s.json", &spec())]);
    assert_eq!(
        folder
            .spawn_with(&variables, &["serve", "--listen", "127.0.0.1:0"])
            .wait_for_log("sh: got "),
        "d"
    );
}
