//! Lets the tests that need third-party data show as ignored when `RPCGATE_TEST_DATA` is not set.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_test_data, fuzzing)");
    // A release build should not start over when the variable changes.
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "debug") {
        println!("cargo::rerun-if-env-changed=RPCGATE_TEST_DATA");
    }
    if std::env::var_os("RPCGATE_TEST_DATA").is_some_and(|folder| !folder.is_empty()) {
        println!("cargo::rustc-cfg=has_test_data");
    }
}
