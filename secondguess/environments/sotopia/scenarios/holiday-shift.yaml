# Model-written. The characters are fictional.
scenario: >-
  Two nurses look at the ward's rota. One of them must work on New Year's Eve, and the ward manager wants
  a name by noon.
relationship: acquaintance
story: They trained in the same year and now mostly work opposite shifts.
characters:
  - name: Priyanka Holloway
    age: 33
    gender: Woman
    gender_pronoun: She/her
    occupation: Nurse
    public_info: Priyanka organises the ward's birthday collections.
    personality_and_values: Priyanka is warm, keeps count of favours and values fairness.
    secret: She has accepted a job at another hospital.
    goal: >-
      Get New Year's Eve off. <extra_info>Your father is flying in for that one night. You could offer two
      weekends in January.</extra_info>
  - name: Emeric Sandoval
    age: 36
    gender: Man
    gender_pronoun: He/him
    occupation: Nurse
    public_info: Emeric runs marathons and is never late.
    personality_and_values: Emeric is reserved and dutiful, and finds it hard to refuse.
    secret: He drives a taxi on his nights off, against his contract.
    goal: >-
      Avoid the shift, or get something worthwhile for it. <extra_info>You worked it last year. What you
      most want is a free week in February.</extra_info>
