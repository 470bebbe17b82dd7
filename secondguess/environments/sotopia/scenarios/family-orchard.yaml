# Model-written. The characters are fictional.
scenario: >-
  A sister and a brother have inherited an orchard in equal shares. A builder has offered 180,000 euros
  for it. They meet in the packing shed.
relationship: family
story: >-
  Rosalind stayed and nursed their mother. Anselm left at eighteen, and has sent money but seldom visited.
characters:
  - name: Rosalind Ferreira
    age: 52
    gender: Woman
    gender_pronoun: She/her
    occupation: Fruit grower
    public_info: Rosalind's cider wins prizes at the county show.
    personality_and_values: Rosalind works hard, values tradition and forgives slowly.
    secret: She knows that a third of the trees are diseased.
    goal: >-
      Keep the orchard. <extra_info>You can borrow 50,000 euros towards your brother's share, and could
      give up the field by the road.</extra_info>
  - name: Anselm Ferreira
    age: 47
    gender: Man
    gender_pronoun: He/him
    occupation: Insurance broker
    public_info: Anselm lives in the city with his two daughters.
    personality_and_values: Anselm is smooth and calculating, and wants his sister's good opinion.
    secret: The builder has promised him a fee if the sale goes through.
    goal: >-
      Turn your share into money this year. <extra_info>You need 70,000 euros by the autumn.
      <clarification_hint>The rest could come later.</clarification_hint></extra_info>
