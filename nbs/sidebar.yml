# Learn and Use list their pages. Those of Reference follow their folders, in the order of their numbers.
# Quarto's `auto` takes no list of exceptions: `*[0-9]_!(a.|b.)` means every page but NN_a and NN_b.
website:
  sidebar:
    contents:
      - index.ipynb
      - section: Learn
        contents:
          - learn/01_annotated_fip.ipynb
          - learn/02_annotated_kernel.ipynb
          - tutorials/02_fixed_points.ipynb
          - tutorials/03_order.ipynb
          - tutorials/04_learner.ipynb
          - paper.ipynb
          - glossary.ipynb
      - section: Use
        contents:
          - tutorials/00_which_study.ipynb
          - tutorials/01_quickstart.ipynb
          - tutorials/07_your_data.ipynb
          - tutorials/08_smoking.ipynb
          - tutorials/12_explore.ipynb
          - tutorials/06_light_tunnel.ipynb
          - tutorials/09_experiment.ipynb
          - tutorials/10_what_broke.ipynb
          - tutorials/13_panel.ipynb
          - tutorials/14_time_series.ipynb
          - tutorials/15_instrument.ipynb
          - tutorials/16_survival.ipynb
          - tutorials/11_recipes.ipynb
          - limits.ipynb
      - section: Reference
        contents:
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
          - section: Benchmarks
            contents: "benchmarks/*.ipynb"
          - order_model.ipynb
          - contributing.ipynb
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
              - section: The benchmark harness
                contents: "api/benchmarks/*[0-9]_!(benchmarks.)"
              - section: The studies behind the benchmarks
                contents: "api/studies/*.ipynb"
              - section: How attention is timed
                contents: "api/benchmarks/kernel/*.ipynb"
