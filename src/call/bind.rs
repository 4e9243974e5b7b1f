//! The second stage: matching the arguments to the tool's params, filling in the bound ones, and validating all.

use serde_json::value::RawValue;

use super::error::Cause;
use super::{CallError, Pipeline, Record, Refusal};
use crate::tool::Arguments;
use crate::upstream::Via;

impl Pipeline {
    /// The valid arguments of the call that `record` is about. Only plain JSON-RPC may give them by position.
    pub(super) fn bind(
        &self,
        record: &mut Record,
        given: Option<&RawValue>,
        via: Via,
    ) -> Result<Arguments, Refusal> {
        let tool = &record.subject.tool;
        let by_name = |named: Option<&RawValue>| {
            tool.bind(named, self.max_depth, |part| record.caller.part(part))
        };
        let bound = match given {
            Some(list) if via != Via::Mcp && list.get().starts_with('[') => tool
                .name_positional(list)
                .and_then(|named| by_name(Some(&named))),
            named => by_name(named),
        };
        bound.map_err(|error| Refusal::Arguments(CallError::new(record, Cause::Arguments(error))))
    }
}
