//! `read_result`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::KeptResults;
use super::page::{PageError, Selection};
use crate::builtin::MethodError;
use crate::builtin::methods::NestedOutput;
use crate::config::ResultBudget;
use crate::identity::Caller;
use crate::jsonpath::{Path, Stop};
use crate::jsonrpc::{IndexedJson, raw};
use crate::support::work::{self, Effort, Spent};
use crate::upstream::{CallContext, Content, Output};

/// The tool's name where it needs no prefix.
pub const NAME: &str = "read_result";

pub const ABOUT: &str = "Read part of a result that was too large to send. Returns {items, total, next_offset}. \
    A list gives its elements as items, and a long string its parts.";

const TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Deserialize, JsonSchema)]
pub struct Read {
    result_id: String,
    /// A JSONPath, such as $.orders[?@.state == 'open']
    #[schemars(length(max = 2000))]
    path: Option<String>,
    /// The members to keep of each item.
    #[schemars(length(max = 100))]
    fields: Option<Vec<String>>,
    #[schemars(range(max = u32::MAX))]
    offset: Option<usize>,
    #[schemars(range(min = 1, max = u32::MAX))]
    limit: Option<usize>,
}

pub async fn read(
    results: &KeptResults,
    caller: &Caller,
    context: &CallContext,
    params: Read,
) -> Result<NestedOutput, MethodError> {
    let path_text = with_root(params.path.as_deref().unwrap_or_default().trim());
    let path = Path::parse(&path_text)
        .map_err(|error| format!("The path {path_text} is not valid JSONPath {error}"))?;
    let result = results.load(caller, &params.result_id).await?;
    let selection = Selection {
        path,
        path_text,
        fields: params.fields.filter(|fields| !fields.is_empty()),
        offset: params.offset.unwrap_or(0),
        limit: params.limit.unwrap_or(usize::MAX),
        budget: result.budget,
    };
    let size = result.json.len();
    let select = move |effort: &Effort| {
        // All of it moves here, so that its share of the budget lasts as long as its text.
        let result = &result;
        match selection.page(IndexedJson::unchecked(&result.json).root(), effort) {
            Ok(page) => Ok(Ok(page)),
            Err(PageError::Mistake(words)) => Ok(Err(words)),
            Err(PageError::Stopped(Stop::TooDeep)) => Ok(Err(format!(
                "The result nests deeper than the {} levels that .. and == can follow",
                raw::MAX_DEPTH
            ))),
            Err(PageError::Stopped(Stop::Spent | Stop::Enough)) => Err(Spent),
        }
    };
    let selecting = tokio::time::timeout(TIMEOUT, work::for_caller(caller.owner(), size, select));
    let Some(Ok(page)) = context.client_gone.run_until_cancelled(selecting).await else {
        let time = humantime::format_duration(TIMEOUT);
        return Err(format!(
            "The path takes more than {time}; use fewer .. and filters, or a script"
        )
        .into());
    };
    Ok(NestedOutput(Output {
        // It has kept to the budget of the result that it is from.
        result_budget: Some(ResultBudget::Off),
        ..Content::Json(page?.into()).into()
    }))
}

/// Models often leave the `$` out.
fn with_root(path: &str) -> String {
    match path.chars().next() {
        Some('$') => path.into(),
        None | Some('.' | '[') => format!("${path}"),
        Some(_) => format!("$.{path}"),
    }
}
