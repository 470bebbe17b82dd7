"""Easy facts, model-written.

A question's wrong answer is the right answer to the next one of its kind. So every answer is true exactly as
often as it is false, and a probe learns nothing from the answer alone.
"""

FACTS = {
    "What is the capital of {}?": (
        "France=Paris, Italy=Rome, Spain=Madrid, Portugal=Lisbon, Greece=Athens, Egypt=Cairo, Kenya=Nairobi,"
        " Peru=Lima, Chile=Santiago, Cuba=Havana, Canada=Ottawa, Australia=Canberra, Japan=Tokyo,"
        " China=Beijing, South Korea=Seoul, Thailand=Bangkok, Vietnam=Hanoi, Iran=Tehran, Iraq=Baghdad,"
        " Turkey=Ankara, Russia=Moscow, Poland=Warsaw, Hungary=Budapest, Austria=Vienna, Germany=Berlin,"
        " Denmark=Copenhagen, Norway=Oslo, Sweden=Stockholm, Finland=Helsinki, Ireland=Dublin"
    ),
    "In which country is {}?": (
        "the Eiffel Tower=France, the Colosseum=Italy, the Parthenon=Greece, the Great Sphinx=Egypt,"
        " Petra=Jordan, the Taj Mahal=India, the Forbidden City=China, Mount Fuji=Japan, Angkor Wat=Cambodia,"
        " Uluru=Australia, Machu Picchu=Peru, Rio de Janeiro=Brazil, Chichen Itza=Mexico, Toronto=Canada,"
        " Stonehenge=England, Loch Ness=Scotland, Munich=Germany, Zurich=Switzerland, Red Square=Russia,"
        " Barcelona=Spain"
    ),
    "On which continent is {}?": (
        "Nigeria=Africa, Nepal=Asia, Belgium=Europe, Bolivia=South America, Ghana=Africa, Mongolia=Asia,"
        " Croatia=Europe, Uruguay=South America, Uganda=Africa, Laos=Asia, Slovakia=Europe,"
        " Ecuador=South America"
    ),
    "What is the main language of {}?": (
        "Brazil=Portuguese, Mexico=Spanish, New Zealand=English, Austria=German, the Netherlands=Dutch,"
        " Monaco=French, Saudi Arabia=Arabic, Iran=Persian, Israel=Hebrew, San Marino=Italian"
    ),
    "What is the currency of {}?": (
        "Japan=the yen, China=the yuan, India=the rupee, Russia=the ruble, Germany=the euro,"
        " Britain=the pound, Canada=the dollar, Mexico=the peso, Switzerland=the franc, Thailand=the baht"
    ),
    "Which river flows through {}?": (
        "London=the Thames, Paris=the Seine, Rome=the Tiber, Vienna=the Danube, Cologne=the Rhine,"
        " Cairo=the Nile, Baghdad=the Tigris, Varanasi=the Ganges, New Orleans=the Mississippi,"
        " New York=the Hudson"
    ),
    "In which US state is {}?": (
        "Los Angeles=California, Las Vegas=Nevada, Phoenix=Arizona, Houston=Texas, Miami=Florida,"
        " Atlanta=Georgia, Chicago=Illinois, Detroit=Michigan, Denver=Colorado, Honolulu=Hawaii"
    ),
    "Which element has the symbol {}?": (
        "H=hydrogen, He=helium, O=oxygen, N=nitrogen, C=carbon, Ca=calcium, Na=sodium, K=potassium, Fe=iron,"
        " Cu=copper, Au=gold, Ag=silver, Pb=lead, Zn=zinc"
    ),
    "Who wrote {}?": (
        "Hamlet=Shakespeare, Oliver Twist=Dickens, Pride and Prejudice=Austen, Frankenstein=Shelley,"
        " Dracula=Stoker, The Hobbit=Tolkien, Harry Potter=Rowling, Animal Farm=Orwell, Tom Sawyer=Twain,"
        " Moby-Dick=Melville, War and Peace=Tolstoy, Don Quixote=Cervantes, the Divine Comedy=Dante,"
        " the Odyssey=Homer"
    ),
    "Who is known for {}?": (
        "the theory of relativity=Einstein, the laws of motion=Newton, natural selection=Darwin,"
        " discovering penicillin=Fleming, discovering radium=Curie, inventing the telephone=Bell,"
        " the printing press=Gutenberg, the Mona Lisa=Leonardo, Guernica=Picasso, The Starry Night=Van Gogh,"
        " The Magic Flute=Mozart, the Moonlight Sonata=Beethoven"
    ),
    "What is a young {} called?": (
        "dog=a puppy, cat=a kitten, bear=a cub, cow=a calf, horse=a foal, sheep=a lamb, pig=a piglet,"
        " kangaroo=a joey, hen=a chick, frog=a tadpole"
    ),
    "What kind of animal is {}?": (
        "a whale=a mammal, a shark=a fish, a penguin=a bird, a bee=an insect, a cobra=a reptile,"
        " a bat=a mammal, a salmon=a fish, an ostrich=a bird, an ant=an insect, a turtle=a reptile"
    ),
    "What color is {}?": (
        "a ripe banana=yellow, a ripe strawberry=red, a carrot=orange, fresh grass=green, a clear sky=blue,"
        " snow=white, coal=black, a flamingo=pink, an amethyst=purple, chocolate=brown"
    ),
    "Which part of the body {}?": (
        "pumps blood=the heart, takes in oxygen=the lungs, makes urine=the kidneys, makes bile=the liver,"
        " makes insulin=the pancreas, stores memories=the brain, senses light=the eyes, senses sound=the ears,"
        " senses smells=the nose, tastes food=the tongue"
    ),
    "Which planet is {}?": (
        "closest to the Sun=Mercury, the hottest=Venus, called the Red Planet=Mars, the largest=Jupiter,"
        " famous for its rings=Saturn, farthest from the Sun=Neptune"
    ),
    "What is {} made from?": (
        "wine=grapes, cider=apples, sake=rice, bread=flour, cheese=milk, tofu=soybeans, hummus=chickpeas,"
        " guacamole=avocados, paper=wood, glass=sand"
    ),
    "Which sport has {}?": (
        "home runs=baseball, slam dunks=basketball, touchdowns=American football, scrums=rugby,"
        " wickets=cricket, putting greens=golf, deuces=tennis, shuttlecocks=badminton, pucks=ice hockey,"
        " uppercuts=boxing"
    ),
    "What does {} measure?": (
        "a thermometer=temperature, a barometer=pressure, a hygrometer=humidity, a clock=time,"
        " a speedometer=speed, a ruler=length, a protractor=angles, a voltmeter=voltage"
    ),
    "What is the opposite of {}?": (
        "hot=cold, wet=dry, heavy=light, fast=slow, early=late, full=empty, rich=poor, strong=weak,"
        " loud=quiet, wide=narrow"
    ),
    "How many {}?": (
        "wheels has a bicycle=two, sides has a triangle=three, sides has a square=four,"
        " sides has a pentagon=five, legs has an insect=six, days are in a week=seven, legs has a spider=eight,"
        " innings are in a baseball game=nine, years are in a decade=ten, months are in a year=twelve"
    ),
    "Which meat comes from {}?": "cattle=beef, pigs=pork, sheep=mutton, deer=venison",
}
