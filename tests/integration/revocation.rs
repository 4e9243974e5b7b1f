//! Changes to the settings that take access away, and those that may give too much.

use std::io::Write;

use serde_json::json;

use crate::support::*;

const KEYS: &str = "[auth.keys]\nada.key = '${file:ada.key}'\nbob.key = '${BOB}'\ncyd.key = 'cyd-key'\ndan.key = 'dan-key'\n";

fn start(more: &str) -> (TestBackend, Gateway) {
    let backend = TestBackend::echoing(Wire::Unix);
    let folder = Gateway::folder_for(&backend, &format!("{more}\n{KEYS}"));
    folder.write("ada.key", "ada-key\n");
    folder.write(".env", "BOB=bob-key\nTOKEN=t\n");
    (backend, Gateway::in_folder(&folder))
}

/// The owners of the keys that work.
fn admitted(gateway: &Gateway) -> String {
    let works = |name: &&str| {
        gateway
            .post(
                &[("X-Api-Key", &format!("{name}-key"))],
                request(1, "ping", json!({})),
            )
            .status
            == 200
    };
    Vec::from_iter(["ada", "bob", "cyd", "dan"].into_iter().filter(works)).join(" ")
}

#[track_caller]
fn wait_for_admitted(gateway: &Gateway, names: &str) {
    eventually(|| (admitted(gateway) == names).then_some(()));
}

fn edit(folder: &Folder, old: &str, new: &str) {
    folder.replace(
        "rpcgate.toml",
        folder.read("rpcgate.toml").replace(old, new),
    );
}

#[test]
fn a_key_whose_secret_has_gone_stops_working_and_the_rest_of_the_reload_applies() {
    for (file, content, left) in [
        ("ada.key", None, "bob"),
        ("ada.key", Some("\n"), "bob"),
        (".env", Some("TOKEN=t"), "ada"),
        (".env", Some("BOB="), "ada"),
    ] {
        let (_backend, gateway) = start("");
        let folder = &gateway.process.folder;
        match content {
            Some(content) => folder.write(file, content),
            None => std::fs::remove_file(folder.join(file)).unwrap(),
        }
        wait_for_admitted(&gateway, &format!("{left} cyd dan"));
        edit(folder, "cyd.key = 'cyd-key'", "");
        edit(folder, "probe = false", "probe = false\ninclude = ['read']");
        let dan = gateway.at("/mcp/shop").key("dan-key");
        eventually(|| (dan.names() == ["read"]).then_some(()));
        assert_eq!(admitted(&gateway), format!("{left} dan"));

        let health = gateway.manage("router.health", json!({})).unwrap();
        assert_eq!(
            (
                &health["status"],
                health["refused_keys"].as_array().unwrap().len()
            ),
            (&json!("degraded"), 1)
        );
        assert_contains(folder.run(&["serve"]).stderr, "auth.keys.");
    }
}

#[test]
fn a_fault_elsewhere_in_the_settings_keeps_no_revoked_key_alive() {
    let (_backend, gateway) = start("workspace.name = '${TOKEN}'");
    let folder = &gateway.process.folder;
    std::fs::remove_file(folder.join(".env")).unwrap();
    wait_for_admitted(&gateway, "ada cyd dan");
    edit(folder, "cyd.key = 'cyd-key'", "");
    wait_for_admitted(&gateway, "ada dan");

    // A file that says nothing of keys brings none back.
    let sound = folder.read("rpcgate.toml");
    folder.replace("rpcgate.toml", "[not toml");
    std::fs::remove_file(folder.join("ada.key")).unwrap();
    wait_for_admitted(&gateway, "dan");

    folder.replace(".env", "BOB=bob-key\nTOKEN=t");
    folder.replace("rpcgate.toml", sound);
    wait_for_admitted(&gateway, "bob dan");
}

#[test]
fn a_key_that_is_gone_from_settings_that_are_no_toml_stops_working() {
    let (_backend, gateway) = start("");
    edit(
        &gateway.process.folder,
        "cyd.key = 'cyd-key'",
        "# cyd.key = 'cyd-key'\ntimeout = '5s",
    );
    wait_for_admitted(&gateway, "ada bob dan");
}

#[test]
fn settings_that_are_written_in_steps_are_never_in_force_without_their_rules() {
    for mode in ["auto", "poll"] {
        let backend = TestBackend::echoing(Wire::Unix);
        let folder = Gateway::folder_for(&backend, &format!("watch = '{mode}'"));
        let first_step = folder.read("rpcgate.toml");
        folder.write("rpcgate.toml", format!("{first_step}\ninclude = ['echo']"));
        let gateway = Gateway::in_folder(&folder);

        folder.write("rpcgate.toml", &first_step);
        gateway
            .process
            .wait_for_log("they wait until their files are still");
        assert_eq!(gateway.names_of("shop"), ["echo"]);
        let mut file = std::fs::File::options()
            .append(true)
            .open(folder.join("rpcgate.toml"))
            .unwrap();
        file.write_all(b"\ninclude = ['echo', 'read']").unwrap();
        drop(file);
        let changed =
            eventually(|| Some(gateway.names_of("shop")).filter(|names| names != &["echo"]));
        assert_eq!(changed, ["echo", "read"]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_stays_open_loosens_nothing_but_a_rename_or_an_asked_reload_does() {
    let backend = TestBackend::echoing(Wire::Unix);
    let gateway = Gateway::with_spec(&backend, &spec(), "include = ['echo']");
    let folder = &gateway.process.folder;
    edit(folder, "'echo'", "'read'");
    gateway.wait_for_tools("shop", &["read"]);

    let looser = folder
        .read("rpcgate.toml")
        .replace("'read'", "'read', 'hold'");
    let mut file = std::fs::File::create(folder.join("rpcgate.toml")).unwrap();
    file.write_all(looser.as_bytes()).unwrap();
    gateway.process.wait_for_log("is still open for writing");
    assert_eq!(gateway.names_of("shop"), ["read"]);
    assert_eq!(
        gateway
            .process
            .wait_for_logs("wait until their files are still", 1)
            .len(),
        1
    );
    gateway.manage("config.reload", json!({})).unwrap();
    assert_eq!(gateway.names_of("shop"), ["read", "hold"]);
}
