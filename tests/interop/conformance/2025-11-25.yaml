# The scenarios and checks that do not apply to a gateway, and why. All others must pass.
server:
  # A JSON-RPC result is JSON, so every tool result is one text block.
  - tools-call-image
  - tools-call-audio
  - tools-call-embedded-resource
  - tools-call-mixed-content

  # It wants `$schema` and a union at the root of an input schema, which is always made from a list of params.
  - json-schema-2020-12

  # The gateway serves tools only, and declares no other capability.
  - completion-complete
  - logging-set-level
  - tools-call-with-logging
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe

  # A JSON-RPC method cannot ask the client for anything.
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
