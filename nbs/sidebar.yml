# Pages follow their folders, in the order of their numbers, so only a new folder needs a line here.
# Quarto's `auto` takes no list of exceptions: `*[0-9]_!(a.|b.)` means every page but NN_a and NN_b.
website:
  sidebar:
    contents:
      - index.ipynb
      - section: Tutorials
        contents: "tutorials/*.ipynb"
      - section: API
        contents:
          - auto: "api/*_fip_nb.ipynb"
          - auto: "api/estimator/*_fip.ipynb"
          - auto: "api/*_knowledge.ipynb"
          - auto: "api/estimator/*_infer_order.ipynb"
          - auto: "api/attention/*_dag_attention.ipynb"
          - auto: "api/*_datasets.ipynb"
          - auto: "api/*_metrics.ipynb"
          - auto: "api/benchmarks/*_benchmarks.ipynb"
          - section: simulate
            contents: "api/simulate/*.ipynb"
      - section: Internals
        contents:
          - section: Attention
            contents: "api/attention/*[0-9]_!(dag_attention.)"
          - section: Order model
            contents: "api/order/*.ipynb"
          - section: Causal model
            contents: "api/scm/*.ipynb"
          - section: Learning
            contents: "api/learn/*.ipynb"
          - section: Queries
            contents: "api/queries/*.ipynb"
          - section: Tables
            contents: "api/table/*.ipynb"
          - section: Estimator
            contents: "api/estimator/*[0-9]_!(fip.|infer_order.)"
          - section: Other modules
            contents: "api/*[0-9]_!(fip_nb.|knowledge.|datasets.|metrics.)"
      - section: Benchmarks
        contents:
          - auto: "benchmarks/*.ipynb"
          - section: How they are run
            contents: "api/benchmarks/*[0-9]_!(benchmarks.)"
          - section: How attention is timed
            contents: "api/benchmarks/kernel/*.ipynb"
      - limits.ipynb
      - paper.ipynb
      - order_model.ipynb
      - contributing.ipynb
