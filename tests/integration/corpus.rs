//! The public documents of the third-party data.

use serde_json::{Value, json};

use crate::support::*;

#[test]
#[cfg_attr(not(has_test_data), ignore = "needs RPCGATE_TEST_DATA")]
fn every_method_becomes_a_portable_tool_whose_example_is_accepted() {
    let rows = corpus();
    let backend = TestBackend::start(Wire::Unix, |_| Reply::Result("1".into()));
    let gateway = Gateway::for_corpus(&backend, "output_schema = true");

    let mut total = 0;
    let mut examples = 0;
    for row in &rows {
        let tools = gateway.tools_of(&row[0]);
        assert_eq!(tools.len().to_string(), row[2], "{}", row[0]);
        total += tools.len();
        for tool in &tools {
            assert_portable(tool);
            let call = |arguments: &Value| {
                gateway.call_on(&row[0], tool["name"].as_str().unwrap(), arguments)
            };
            // Giving each argument compiles its validator.
            for key in tool["inputSchema"]["properties"]
                .as_object()
                .unwrap()
                .keys()
            {
                assert!(
                    !call(&json!({key: 1})).0.body.contains("is not usable"),
                    "{tool}"
                );
            }
            if let Some((_, example)) = tool["description"]
                .as_str()
                .unwrap()
                .rsplit_once("\nExample: {")
            {
                let example = serde_json::from_str(&format!("{{{example}")).unwrap();
                assert!(
                    jsonschema::is_valid(&tool["inputSchema"], &example),
                    "{tool}"
                );
                call(&example).text();
                examples += 1;
            }
        }
    }
    assert_eq!((rows.len(), total), (24, 730));
    assert!(examples > 100, "only {examples} tools have an example");
}
