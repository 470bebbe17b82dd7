- name: thanks first
  pattern: '^Thanks for writing'
- name: at most 40 words
  pattern: '^\s*(\S+\s+){40}\S'
  expect: false
- name: calm
  pattern: '!'
  expect: false
- name: next step
  question: Does the reply say what happens next?
