openrpc: 1.2.6
info: {title: T, description: "a\nb"}
methods:
  - name: get
    paramStructure: by-position
    params:
      - &id {name: id, schema: {type: integer, exclusiveMinimum: true, minimum: 0x10}}
      - <<: *id
        name: other
        description: |
          Text
