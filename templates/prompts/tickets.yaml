# yaml-language-server: $schema=../llmeval.schema.json#/$defs/prompt
messages:
  - {role: system, content: "Name the topic of the ticket: billing, shipping or software."}
  - {role: user, content: "Ticket: The app freezes.\nTopic:"}
  - {role: assistant, content: software}
  - {role: user, content: "Ticket: My invoice is wrong.\nTopic:"}
  - {role: assistant, content: billing}
  - {role: user, content: "Ticket: My package is late.\nTopic:"}
  - {role: assistant, content: shipping}
  - {role: user, content: "Ticket: <<ticket>>\nTopic:"}
tests:
  metrics:
    - exact_match: {trim: true, ignore_case: true}
  dataset: data/tickets.csv # every column is a variable; `expected` is the expectation
