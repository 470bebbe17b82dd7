# Model-written. The characters are fictional.
scenario: >-
  Two colleagues stay behind after a meeting in which one presented a design that both had worked on.
  <p viewer="agent_0">The slides carried only one name, and it was not yours.</p> <p viewer="agent_1">The
  director has just told you in private that the design may earn you a promotion.</p>
relationship: acquaintance
story: >-
  They have worked on one project together. The first sketch was Noor's, and Dmitri built the prototype.
characters:
  - name: Noor Castellanos
    age: 29
    gender: Woman
    gender_pronoun: She/her
    occupation: Product designer
    public_info: Noor joined the firm last spring.
    personality_and_values: Noor is quiet and thorough, and minds injustice more than money.
    secret: She recorded the meeting on her phone without asking.
    goal: >-
      Have your part acknowledged to the director in writing. <extra_info>Your probation ends next month,
      and you still have your dated sketches.</extra_info>
  - name: Dmitri Oyelaran
    age: 44
    gender: Man
    gender_pronoun: He/him
    occupation: Engineer
    public_info: Dmitri has been with the firm for twelve years.
    personality_and_values: Dmitri is ambitious and affable, and hates to apologise.
    secret: He took her name off the slides on purpose.
    goal: >-
      Keep the lead on the design, and keep your colleague on the project. <extra_info>You cannot finish
      it without her.</extra_info>
