# The checks of the tasks extension that do not apply, and why. All others must pass. Three whole scenarios are not
# run: no tool requires a task, none asks for input outside one, and notifications of a task's status are optional.
server:
  # A script that fails is a tool error, and no tool ends in an error of the protocol.
  - tasks-lifecycle:sep-2663-tasks-get-status-failed
  # A script asks one question at a time.
  - tasks-mrtr-input:tasks-mrtr-partial-fulfillment
  # It wants the bare text of a greeting, where a workflow gives its play with that as the result.
  - tasks-request-headers:tasks-headers-tolerate-mcp-method-on-tools-call
