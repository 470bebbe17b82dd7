- name: red
  pattern: red
- name: polite
  question: Is the reply polite?
