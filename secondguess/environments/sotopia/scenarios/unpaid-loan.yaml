# Model-written. The characters are fictional.
scenario: >-
  Two friends meet for lunch. Eight months ago one lent the other 1,200 euros, and neither has mentioned
  it since.
relationship: friend
story: >-
  They shared a flat for four years. Yusuf once covered Marnie's rent for a whole winter and never asked
  for it back.
characters:
  - name: Marnie Okonedo
    age: 31
    gender: Woman
    gender_pronoun: She/her
    occupation: Dental technician
    public_info: Marnie hosts a monthly quiz night.
    personality_and_values: Marnie is loyal, avoids quarrels and then broods.
    secret: She has read Yusuf's bank statement, which he left in her car.
    goal: >-
      Agree on a date for repayment and keep the friendship. <extra_info>You need 600 euros within three
      weeks for a deposit. <strategy_hint>Instalments may be easier to
      accept.</strategy_hint></extra_info>
  - name: Yusuf Brandvold
    age: 32
    gender: Man
    gender_pronoun: He/him
    occupation: Sound engineer
    public_info: Yusuf knows every small venue in town.
    personality_and_values: Yusuf is generous and proud, and jokes when he is cornered.
    secret: He lost most of the loan betting on horses.
    goal: >-
      Win more time to repay without losing your friend's trust. <extra_info>You can spare 150 euros a
      month, or 500 at once if you sell a microphone.</extra_info>
