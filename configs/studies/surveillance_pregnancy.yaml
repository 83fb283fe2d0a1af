# Pregnancy in police narratives, with the terms of Rafe and Das (2026). Give the table with --data; people review.
name: pregnancy
data:
  id: crash_id
  year: year
  narrative: narrative
  # county: county
  # severity: severity
attribute:
  name: a pregnancy
  question: Does the narrative say that someone in this crash was pregnant?
  criteria: >-
    Say yes for a driver, passenger, cyclist or pedestrian who was involved. Say no for witnesses and others who were
    not, for animals, and for "expecting traffic to stop". Say cannot tell for a suspected pregnancy or a bare "six
    months".
  terms: [pregnan*, unborn, fetus*, foetus*, fetal, trimester*, placent*, gestation*, miscarr*, obstetric*,
          weeks along, months along, labor and delivery, ob/gyn, obgyn]
  everyday_terms: [expecting, with child, contractions, due date]
  details:
    role:
      within: sentence
      answers: {passenger: [passenger, occupant], pedestrian: [pedestrian], driver: [driver]}
    stage:
      within: sentence
      answers:
        early: [first trimester, 1st trimester, 1 month, 2 months, 3 months, one month, two months, three months]
        mid: [second trimester, 2nd trimester, 4 months, 5 months, 6 months, four months, five months, six months]
        late: [third trimester, 3rd trimester, 7 months, 8 months, 9 months, seven months, eight months, nine months]
    condition:
      answers:
        fetal harm: [miscarr*, stillb*, fetal demise, fetal death, lost the baby, abruption]
        transported: [transported, -not transported]
        pain: [pain, cramp*, contractions, -no pain]
        no complaint: [no complaint*, no pain, not injured, no injur*]
    transport: {answers: {"no": [not transported, refused transport*], "yes": [transported, ambulance]}}
    medical episode: {answers: {"yes": [faint*, passed out, blacked out, seizure*, dizz*, in labor]}}
    injury: {answers: {"no": [not injured, no injur*, uninjured], "yes": [injur*]}}
    witness: {answers: {"no": [no witness*], "yes": [witness*]}}
# For rates among female drivers, and completeness:
# persons: {path: persons.csv}
# expected:
#   fertility: {2017: 64.9, 2020: 60.2}
