# Pages follow their folders, in the order of their numbers, so only a new folder needs a line here.
# Quarto's `auto` takes no list of exceptions: `*[0-9]_!(a.|b.)` means every page but NN_a and NN_b.
website:
  sidebar:
    contents:
      - index.ipynb
      - section: Learn
        contents: "learn/*_annotated_*.ipynb"
      - section: Tutorials
        contents: "tutorials/*.ipynb"
      - section: API
        contents:
          - auto: "api/*_fip_nb.ipynb"
          - section: FiP and infer_order
            contents: "api/estimator/*.ipynb"
          - auto: "api/table/*_knowledge.ipynb"
          - auto: "api/attention/*_dag_attention.ipynb"
          - auto: "api/datasets/*_datasets.ipynb"
          - auto: "api/*_metrics.ipynb"
          - auto: "api/benchmarks/*_benchmarks.ipynb"
          - section: simulate
            contents: "api/simulate/*.ipynb"
      - section: Internals
        contents:
          - section: Runtime
            contents: "api/runtime/*.ipynb"
          - section: Attention
            contents: "api/attention/*[0-9]_!(dag_attention.)"
          - section: Statistics
            contents: "api/stats/*.ipynb"
          - section: Causal model
            contents: "api/scm/*.ipynb"
          - section: Tables
            contents: "api/table/*[0-9]_!(knowledge.)"
          - section: Order
            contents: "api/order/*.ipynb"
          - section: Learning
            contents: "api/learn/*.ipynb"
          - section: The paper
            contents: "api/paper/*.ipynb"
          - section: Experiments
            contents: "api/experiments/*.ipynb"
          - section: Effects
            contents: "api/effects/*.ipynb"
          - section: Explanations
            contents: "api/explain/*.ipynb"
          - section: Pictures and summaries
            contents: "api/show/*.ipynb"
          - section: Data sets
            contents: "api/datasets/*[0-9]_!(datasets.)"
          - section: Other modules
            contents: "api/*[0-9]_!(fip_nb.|metrics.)"
      - section: Benchmarks
        contents:
          - auto: "benchmarks/*.ipynb"
          - section: How they are run
            contents: "api/benchmarks/*[0-9]_!(benchmarks.)"
          - section: The studies behind these pages
            contents: "api/studies/*.ipynb"
          - section: How attention is timed
            contents: "api/benchmarks/kernel/*.ipynb"
      - limits.ipynb
      - paper.ipynb
      - order_model.ipynb
      - contributing.ipynb
