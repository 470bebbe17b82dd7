# Model-written. The characters are fictional.
scenario: >-
  A student cello is advertised at 900 euros. Its owner and a possible buyer meet in a rehearsal room.
  <p viewer="environment">Any price from 650 to 780 euros would suit both.</p>
relationship: stranger
characters:
  - name: Odile Marchetti
    age: 58
    gender: Woman
    gender_pronoun: She/her
    occupation: Retired music teacher
    public_info: Odile ran a youth orchestra for twenty years.
    personality_and_values: Odile is exact and proud, and softens towards anyone who practises.
    secret: Her hands have begun to shake, and she can no longer play.
    goal: >-
      Sell the cello for as much as you can. <extra_info>A dealer has offered 650 euros, so take no less.
      You could add a spare bow worth 60 euros.</extra_info>
  - name: Tobiah Nkemelu
    age: 24
    gender: Man
    gender_pronoun: He/him
    occupation: Bicycle courier
    public_info: Tobiah busks by the station on Sundays.
    personality_and_values: Tobiah is cheerful and quick to talk, and hates to seem short of money.
    secret: He pawned his brother's camera to raise the cash.
    goal: >-
      Buy the cello for as little as you can. <extra_info>You have 780 euros and no bow.
      <strategy_hint>The strings are worn, and new ones cost 90 euros.</strategy_hint></extra_info>
