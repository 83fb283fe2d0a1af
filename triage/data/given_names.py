"""Common given names, by which a column of people's names is told from one of places or vehicles."""

GIVEN_NAMES = """
    aaron abigail adam ahmed aiden aisha alan albert alejandro alex alexander alexis ali alice alicia allison alyssa
    amanda amber amelia amy ana andrea andrew angela ann anna anne anthony antonio arthur ashley barbara ben benjamin
    betty beverly billy bobby bradley brandon brenda brian brianna brittany bruce bryan caleb callum cameron carl
    carlos carmen carol caroline carolyn catherine chad charles charlie cheryl chloe chris christian christina
    christine christopher claire cody colin connor courtney craig crystal cynthia daniel danielle darren david debbie
    deborah debra denise dennis derek diana diane diego donald donna doris dorothy douglas dustin dylan eduardo edward
    elijah elizabeth ella emily emma eric erica erin ethan eugene evelyn fatima fernando fiona frances francisco frank
    gabriel gareth gary gemma george gerald gloria grace graham gregory hannah harold harry heather helen henry ian
    isabella jack jacob jacqueline jake jamal james jamie jane janet janice jasmine jason javier jean jeff jeffrey
    jennifer jeremy jerry jesse jessica jesus jim joan joanne joe john johnny jonathan jorge jose joseph josh joshua
    joyce juan judith judy julia julie justin karen kate katherine kathleen kathryn katie kayla keith kelly kenneth
    kevin kim kimberly kristen kyle larry laura lauren lawrence liam linda lisa lori louise lucas lucy luis luke
    malcolm manuel marcus margaret maria marie marilyn mario mark martha mary matt matthew megan melissa mia michael
    michelle miguel mike mohamed mohammed monica muhammad nancy natalie nathan neil nicholas nicola nicole nigel noah
    oliver olivia oscar pamela patricia patrick paul paula pedro peter philip phillip priya rachel rafael ralph randy
    raymond rebecca ricardo richard robert roberto roger ronald rosa roy ruth ryan sam samantha samuel sandra sara
    sarah scott sean shane shannon sharon shawn shirley simon sophia sophie stephanie stephen steve steven stuart
    susan tammy teresa terry theresa thomas tiffany tim timothy tina todd tom tony tracy travis trevor tyler valerie
    vanessa veronica victor vincent walter wayne wei wendy william willie zachary zoe
""".split()  # noqa: SIM905
