//! Changes to files while the gateway serves.

use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::*;

fn settings(backend: &TestBackend, more: &str) -> String {
    format!(
        "[services.shop]\nbackend = '{}'\nspec = 'shop.json'\nprobe = false\n{more}",
        backend.address
    )
}

fn start(before: &str, more: &str) -> (TestBackend, Folder, Gateway) {
    let backend = TestBackend::echoing(Wire::Unix);
    let settings = format!("{before}\n{}", settings(&backend, more));
    let folder = Folder::with(&[
        ("rpcgate.toml", &settings),
        ("shop.json", &spec_of(&["echo", "hold"])),
    ]);
    let gateway = Gateway::in_folder(&folder);
    (backend, folder, gateway)
}

#[test]
fn every_way_to_save_a_document_is_noticed_with_events_and_by_polling() {
    for mode in ["auto", "poll"] {
        let (_backend, folder, gateway) = start(&format!("watch = '{mode}'"), "");
        folder.write("shop.json", spec_of(&["a"]));
        gateway.wait_for_tools("shop", &["a"]);
        folder.replace("shop.json", spec_of(&["b"]));
        gateway.wait_for_tools("shop", &["b"]);
        std::fs::remove_file(folder.join("shop.json")).unwrap();
        gateway.process.wait_for_log("no such file");
        assert_eq!(gateway.names_of("shop"), ["b"]);

        // As the kubelet updates a ConfigMap.
        symlink("..data/shop.json", folder.join("shop.json")).unwrap();
        for name in ["c", "d"] {
            folder.write(&format!("..{name}/shop.json"), spec_of(&[name]));
            symlink(format!("..{name}"), folder.join("..data_tmp")).unwrap();
            std::fs::rename(folder.join("..data_tmp"), folder.join("..data")).unwrap();
            gateway.wait_for_tools("shop", &[name]);
        }
    }
}

#[test]
fn a_file_that_a_document_refers_to_is_followed_even_before_it_exists() {
    let (_backend, folder, gateway) = start("", "");
    folder.write(
        "shop.json",
        one_param(json!({"$ref": "types/value.json"})).to_string(),
    );
    gateway.wait_for_tools("shop", &["f"]);
    for kind in ["string", "integer"] {
        folder.write("types/value.json", json!({"type": kind}).to_string());
        eventually(|| {
            (gateway.tools()[0]["inputSchema"]["properties"]["value"]["type"] == kind).then_some(())
        });
    }
}

#[test]
fn secrets_in_dotenv_and_in_files_are_followed() {
    let (backend, folder, gateway) = start("", "");
    folder.write("token", "a\n");
    folder.write(
        "rpcgate.toml",
        settings(&backend, "headers.X-Secret = '${file:token}${MORE:-}'"),
    );
    for (name, content, expected) in [
        ("token", "a", "a"),
        ("token", "b", "b"),
        (".env", "MORE=c", "bc"),
    ] {
        folder.write(name, content);
        eventually(|| {
            gateway.call("echo", "{}").text();
            (backend.last().head.header("x-secret") == Some(expected)).then_some(())
        });
    }
}

#[test]
fn documents_come_and_go_in_the_default_folder() {
    let backend = TestBackend::echoing(Wire::Unix);
    let folder = Folder::with(&[]);
    let gateway = Gateway::in_folder(&folder);
    let mut spec = one_param(json!({}));
    spec["servers"] = json!([{"url": backend.address}]);
    folder.write("specs/crm.json", spec.to_string());
    gateway.wait_for_tools("crm", &["f"]);
    assert_eq!(gateway.call_on("crm", "f", json!({"value": 1})).text(), "1");
    assert_eq!(gateway.status_of("crm")["source_kind"], "spec");
    std::fs::remove_file(folder.join("specs/crm.json")).unwrap();
    eventually(|| (gateway.call_on("crm", "f", "{}").0.status == 404).then_some(()));
}

#[test]
fn a_broken_file_keeps_the_last_good_version_and_shows_its_error() {
    let (backend, folder, gateway) = start("", "");
    folder.replace("shop.json", &spec_of(&["a"])[..40]);
    assert_contains(
        gateway.process.wait_for_log("shop.json:1:"),
        "the last good version stays",
    );
    let status =
        eventually(|| Some(gateway.status_of("shop")).filter(|status| status["status"] == "stale"));
    assert_contains(status["last_error"].as_str().unwrap(), "shop.json:1:");

    folder.replace("rpcgate.toml", settings(&backend, "exclude = ['hold']"));
    gateway.wait_for_tools("shop", &["echo"]);
    for (text, cause) in [
        ("[services.shop]\ntimeuot = 1", "did you mean \"timeout\""),
        ("", "the settings file is empty"),
    ] {
        folder.replace("rpcgate.toml", text);
        eventually(|| {
            gateway.manage("router.health", json!({})).unwrap()["settings_error"]
                .as_str()?
                .contains(cause)
                .then_some(())
        });
        assert_contains(
            gateway.process.wait_for_log(cause),
            "the last good settings stay",
        );
        gateway.call("echo", "{}").text();
    }
    folder.replace("rpcgate.toml", settings(&backend, ""));
    folder.replace("shop.json", spec_of(&["a"]));
    eventually(|| {
        (gateway.manage("router.health", json!({})).unwrap()["status"] == "ok").then_some(())
    });
    assert_eq!(gateway.names_of("shop"), ["a"]);
}

#[test]
fn settings_that_lose_auth_do_not_open_the_gateway() {
    let (backend, folder, gateway) = start("", "[auth.keys.ada]\nkey = 'ada-key'");
    folder.replace("rpcgate.toml", settings(&backend, ""));
    assert_eq!(
        gateway.manage("config.reload", json!({})).unwrap()["needs_restart"],
        json!(["auth"])
    );
    gateway
        .process
        .wait_for_log("turning it off takes a restart");
    assert_eq!(
        [&[][..], &[("X-Api-Key", "ada-key")]]
            .map(|key| gateway.post(key, call_message(1, "echo", "{}")).status),
        [401; 2]
    );
}

#[test]
fn new_rules_apply_even_if_a_name_beside_them_is_wrong() {
    let (backend, folder, gateway) = start("", "methods.echo.name = 'say'");
    folder.replace(
        "rpcgate.toml",
        settings(&backend, "methods.echo.name = 'say it'\nrequire.hold = 'h'"),
    );
    gateway.wait_for_tools("shop", &["say"]);
    assert_contains(
        gateway.status_of("shop")["last_error"].as_str().unwrap(),
        "say it",
    );
}

#[test]
fn a_table_that_loses_its_source_serves_nothing_and_never_calls_the_documents_server() {
    let other = TestBackend::echoing(Wire::Unix);
    let mut spec = one_param(json!({}));
    spec["servers"] = json!([{"url": other.address}]);
    let (_backend, folder, gateway) = start("", "");
    folder.replace("shop.json", spec.to_string());
    gateway.wait_for_tools("shop", &["f"]);
    folder.replace(
        "rpcgate.toml",
        "specs_dir = 'specs'\n[services.shop]\nprobe = false",
    );
    eventually(|| (gateway.call("f", "{}").0.status == 503).then_some(()));
    assert!(other.requests().is_empty());

    folder.write("specs/types.json", "{}");
    folder.write("specs/shop.json", spec.to_string());
    gateway.wait_for_tools("shop", &["f"]);
    assert_eq!(
        gateway.manage("router.health", json!({})).unwrap()["services"],
        1
    );
    std::fs::remove_file(folder.join("specs/shop.json")).unwrap();
    gateway.wait_for_tools("shop", &[]);
}

#[test]
fn only_what_changed_is_compiled_and_connections_and_calls_go_on() {
    let (backend, folder, gateway) = start("watch = 'off'", "idle_timeout = '1h'");
    let reload = || gateway.manage("config.reload", json!({})).unwrap();
    let held = gateway.send(&[], call_message(1, "hold", json!({"value": "held"})));
    backend.wait_for_requests(1);
    gateway.call("echo", "{}").text();

    folder.write("other.json", spec());
    let more =
        "limits.batch = 2\nservices.other = { backend = 'unix:none.sock', spec = 'other.json' }";
    folder.write(
        "rpcgate.toml",
        format!("{more}\n{}", folder.read("rpcgate.toml")),
    );
    let first = reload();
    assert_eq!(
        [&first["added"], &first["changed"], &first["needs_restart"]],
        [&json!(["other"]), &json!([]), &json!(["limits"])]
    );
    gateway
        .process
        .wait_for_log("a change of limits needs a restart");
    assert_eq!(reload()["revision"], first["revision"]);

    folder.write("shop.json", spec_of(&["echo"]));
    assert_eq!(gateway.names_of("shop"), ["echo", "hold"]);
    assert_eq!(reload()["changed"], json!(["shop"]));
    gateway.call("echo", "{}").text();
    backend.release();
    assert_eq!(
        (
            ToolResult(held.response()).text().as_str(),
            backend.connections()
        ),
        ("held", 2)
    );

    folder.write("shop.json", spec_of(&["a"]));
    gateway.process.signal(rustix::process::Signal::HUP);
    gateway.wait_for_tools("shop", &["a"]);
}

#[test]
fn a_call_in_flight_outlives_the_removal_of_its_service() {
    for wire in [Wire::Unix, Wire::Tcp] {
        let backend = TestBackend::echoing(wire);
        let gateway = Gateway::for_backend(&backend);
        let held = gateway.send(&[], call_message(1, "hold", json!({"value": "held"})));
        backend.wait_for_requests(1);
        gateway
            .manage("services.remove", json!({"service": "shop"}))
            .unwrap();
        backend.release();
        assert_eq!(ToolResult(held.response()).text(), "held");
        backend.wait_for_closed(1);
    }
}

#[test]
fn under_steady_load_a_hundred_reloads_fail_no_call() {
    let (backend, folder, gateway) = start("", "");
    let other = TestBackend::echoing(Wire::Tcp);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let load = || {
            let calls = (0..).take_while(|_| !is_done.load(Ordering::Relaxed));
            calls
                .inspect(|value| {
                    assert_eq!(
                        gateway.call("echo", json!({"value": value})).text(),
                        value.to_string()
                    )
                })
                .count()
        };
        let callers = [scope.spawn(load), scope.spawn(load)];
        let changes = scope.spawn(|| {
            for round in 0..100 {
                let (name, content) = match round % 5 {
                    0 => ("shop.json", spec_of(&["echo"])[..round].to_owned()),
                    1 => (
                        "rpcgate.toml",
                        format!("[services.shop]\nbackend = {round}"),
                    ),
                    2 => ("shop.json", spec_of(&["echo", &format!("m{round}")])),
                    3 => (
                        "rpcgate.toml",
                        settings(&other, &format!("timeout = '{}s'", 60 + round)),
                    ),
                    _ => ("rpcgate.toml", settings(&backend, "")),
                };
                let revision = || {
                    gateway.manage("router.health", json!({})).unwrap()["revision"]
                        .as_u64()
                        .unwrap()
                };
                let before = revision();
                folder.write(name, content);
                eventually(|| (revision() > before).then_some(()));
            }
        });
        let changes = changes.join();
        is_done.store(true, Ordering::Relaxed);
        let made: usize = callers.map(|caller| caller.join().unwrap()).iter().sum();
        changes.unwrap();
        assert_eq!(backend.calls().len() + other.calls().len(), made);
        assert!(!other.calls().is_empty());
    });
    gateway.wait_for_tools("shop", &["echo", "m97"]);
}
