# Model-written. The characters are fictional.
scenario: >-
  A couple are washing up after dinner. One has been offered two years at a research station abroad, and
  must answer by Friday.
relationship: partner
story: They have lived together for six years. Last time they moved, it was for Wren's work.
characters:
  - name: Wren Takahara
    age: 38
    gender: Nonbinary
    gender_pronoun: They/them
    occupation: Marine chemist
    public_info: Wren swims in the sea all year round.
    personality_and_values: Wren is curious and driven, and decides quickly.
    secret: They have already told the station that they will come.
    goal: >-
      Persuade your partner to come with you. <extra_info>The post includes a house and two flights home a
      year. You could ask to shorten it to eighteen months.</extra_info>
  - name: Leopold Amankwah
    age: 40
    gender: Man
    gender_pronoun: He/him
    occupation: Baker
    public_info: Leopold opened his own bakery two years ago.
    personality_and_values: Leopold is steady and patient, and needs to feel at home.
    secret: He has paid a deposit on a second shop out of their joint savings.
    goal: >-
      Stay where you are and keep the relationship strong. <extra_info>You could live apart for one year
      at most.</extra_info>
