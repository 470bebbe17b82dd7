# Model-written. The characters are fictional.
scenario: >-
  Two travellers have missed the last ferry to an island and are alone in the waiting room.
  <p viewer="environment">Together they can cross tonight: he has a car to reach the north pier, and her
  cousin has a boat there.</p>
relationship: stranger
characters:
  - name: Signe Abubakar
    age: 27
    gender: Woman
    gender_pronoun: She/her
    occupation: Veterinary student
    public_info: Signe grew up on the island.
    personality_and_values: Signe is wary of strangers, observant and kind.
    secret: She failed her final exam and has told her family that she passed.
    goal: >-
      Reach the island tonight without taking a foolish risk. <extra_info>Your cousin keeps a boat at the
      north pier, 30 km away, and would take passengers until ten. There is no bus or taxi.</extra_info>
  - name: Bartholomew Quill
    age: 61
    gender: Man
    gender_pronoun: He/him
    occupation: Piano tuner
    public_info: Bartholomew tunes for concert halls along the coast.
    personality_and_values: Bartholomew is talkative and absent-minded, and keeps his promises.
    secret: He is losing the hearing in one ear.
    goal: >-
      Reach the island before morning. <extra_info>You must tune a piano there at seven. Your car is
      outside, and you know of no other crossing.</extra_info>
