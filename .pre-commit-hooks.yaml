- id: skillsearch-check
  name: skillsearch check
  description: Explain skills that would be skipped, repaired or shadowed.
  entry: skillsearch check
  language: python
  files: (?i)(^|/)skill\.md$
  types: []  # the default leaves out links
  require_serial: true  # one run, so that it sees name clashes between the files
