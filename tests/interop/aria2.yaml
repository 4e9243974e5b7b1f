# aria2 publishes no OpenRPC document. This one describes a few of its methods, and says nothing of their form.
openrpc: 1.3.2
info: {title: aria2, version: "1"}
methods:
  - name: aria2.getVersion
    params: []
  - name: aria2.addUri
    params:
      - {name: uris, required: true, schema: {type: array, items: {type: string}}}
      - {name: options, schema: {type: object}}
      - {name: position, schema: {type: integer}}
  - name: aria2.tellStatus
    x-read-only: true
    params:
      - {name: gid, required: true, schema: {type: string}}
      - {name: keys, schema: {type: array, items: {type: string}}}
