# One of each thing that a tool's text and schema are made from, and some of the faults of real documents.
openrpc: 1.0.0-rc1
info: {title: Library}
x-unknown: ignored
methods:
  - name: book.find
    summary: Find books.
    description: Find books by any mix of filters, newest first.
    x-read-only: true
    params:
      - name: Shelf mark
        summary: Where to look.
        schema: {type: [string, "null"], pattern: "^[A-Z]-\\d+$", title: Shelf mark}
      - name: filter
        required: true
        schema: {$ref: "#/components/schemas/Filter"}
      - name: page
        deprecated: true
        schema: {type: integer, enum: [10, 50], default: 10}
    result:
      name: books
      description: The books that match.
      schema: {type: array, items: [{$ref: "#/components/schemas/Book"}]}
    errors:
      - {code: 1, message: Too many books}
      - {code: 2, message: The shelf is closed}
    examples:
      - name: breaks its schema
        params: [{name: filter, value: 7}]
      - name: valid
        params: [{name: filter, value: {author: Le Guin}}]

  - name: book_add
    summary: Add a book.
    description: The librarian is told.
    deprecated: true
    params:
      - name: book
        required: true
        schema:
          allOf:
            - $ref: "#/components/schemas/Book"
            - {properties: {copies: {type: integer, maximum: 18446744073709551615}}, required: [copies]}
      - name: place
        schema: {type: array, items: [{type: number, title: Row}, {type: number, title: Column}], additionalItems: false}
      - name: donor
        schema: {$ref: "#/components/schemas/Donor"}
    examples:
      - params: [{name: book, value: {}}]

  - name: ping

  - name: broken
    params: {not: a list}

  - name: ping
    summary: A second method of this name.

components:
  schemas:
    Book:
      type: object
      required: [title]
      properties:
        title: {type: string, title: Title}
        kind: {const: book}
        added: {type: string, format: date-time, nullable: true}
        tags: {type: array}
        notes: true
    Filter:
      description: One test, or all of several.
      oneOf:
        - {type: object, properties: {author: {type: string}}, required: [author], additionalProperties: false}
        - {type: object, properties: {all: {type: array, items: {$ref: "#/components/schemas/Filter"}}}, required: [all]}
