//! What earlier versions have stored. Each file in `stores` is kept for good.

use serde_json::json;

use crate::support::*;

#[test]
fn the_first_sqlite_store_opens_whole() {
    let backend = TestBackend::echoing(Wire::Unix);
    let folder = Gateway::folder_for(&backend, "state_dir = 'state'\nagent.retention = '3650d'");
    folder.write("state/rpcgate.db", include_bytes!("stores/1.db"));
    let gateway = Gateway::in_folder(&folder);
    let (agent, workspace) = (gateway.agent(), gateway.at("/mcp/workspace"));

    let play = &agent.json("play_list", json!({"status": "awaiting_resume"}))[0];
    assert_eq!(agent.resume(play, 3)["result"], json!([1, 2, 3]));
    assert!(backend.calls().is_empty());
    assert_eq!(agent.json("twice", json!({"count": 2}))["result"], 4);
    assert_eq!(
        workspace.json("recall_memory", json!({"query": "refunding 订单"}))[0]["content"],
        "Refunds of 订单"
    );
    assert_eq!(workspace.json("list_messages", json!({}))[0]["text"], "Hello");
}
