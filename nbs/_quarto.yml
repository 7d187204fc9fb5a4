project:
  type: website
  output-dir: _docs

format:
  html:
    theme: cosmo
    css: styles.css
    toc: true
    code-overflow: scroll
    grid:
      body-width: 1000px
      sidebar-width: 220px
      margin-width: 180px
    html-math-method: mathml  # Needs no network.

website:
  title: fip_nb
  page-navigation: true
  navbar:
    background: primary
    search: true
  sidebar:
    style: floating
    collapse-level: 1

metadata-files: [sidebar.yml]
