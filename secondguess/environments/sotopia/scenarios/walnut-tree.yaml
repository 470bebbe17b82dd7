# Model-written. The characters are fictional.
scenario: >-
  A large walnut tree stands just inside one garden and shades the next. The two neighbours meet at the
  fence.
relationship: known by name
story: They have nodded to each other for a year, and once swapped a misdelivered parcel.
characters:
  - name: Ingrid Vasseur
    age: 46
    gender: Woman
    gender_pronoun: She/her
    occupation: Bus driver
    public_info: Ingrid grows tomatoes for the street fair.
    personality_and_values: Ingrid is blunt and practical, and pays her share.
    secret: She has already cut two of the tree's roots.
    goal: >-
      Get your neighbour to have the tree cut back this month. <extra_info>It shades your new solar
      panels. Pruning costs 400 euros, and you could pay up to half.</extra_info>
  - name: Casimir Adeyemi
    age: 71
    gender: Man
    gender_pronoun: He/him
    occupation: Retired surveyor
    public_info: Casimir feeds the birds every morning.
    personality_and_values: Casimir is courteous and stubborn, and dislikes being hurried.
    secret: He is three months behind with his bills.
    goal: >-
      Keep the tree as it is without making an enemy. <extra_info>Your late wife planted it. You could
      bear a light pruning in winter, if it cost you nothing.</extra_info>
