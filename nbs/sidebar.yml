website:
  sidebar:
    contents:
      - index.ipynb
      - section: Tutorials
        contents:
          - tutorials/01_quickstart.ipynb
          - tutorials/02_fixed_points.ipynb
          - tutorials/03_order.ipynb
          - tutorials/04_learner.ipynb
          - tutorials/05_kernel.ipynb
          - tutorials/06_light_tunnel.ipynb
          - tutorials/07_your_data.ipynb
      - section: API
        contents:
          - api/00_fip_nb.ipynb
          - api/estimator/07_fip.ipynb
          - api/20_knowledge.ipynb
          - api/estimator/08_infer_order.ipynb
          - api/attention/09_dag_attention.ipynb
          - api/21_datasets.ipynb
          - api/23_metrics.ipynb
          - section: simulate
            contents:
              - api/simulate/00_simulate.ipynb
              - api/simulate/01_graphs.ipynb
              - api/simulate/02_scm.ipynb
              - api/simulate/03_families.ipynb
              - api/simulate/04_named.ipynb
              - api/simulate/05_prior.ipynb
          - section: benchmarks
            contents:
              - api/benchmarks/00_benchmarks.ipynb
              - api/benchmarks/01_tasks.ipynb
              - api/benchmarks/02_methods.ipynb
              - api/benchmarks/03_peers.ipynb
              - api/benchmarks/04_suites.ipynb
              - api/benchmarks/05_isolation.ipynb
              - api/benchmarks/06_results.ipynb
              - api/benchmarks/07_harness.ipynb
              - api/benchmarks/08_command.ipynb
              - api/benchmarks/09_report.ipynb
              - api/benchmarks/10_kernel_methods.ipynb
              - api/benchmarks/11_kernel_meters.ipynb
              - api/benchmarks/12_kernel_report.ipynb
              - api/benchmarks/13_kernel.ipynb
              - api/benchmarks/14_studies.ipynb
              - api/benchmarks/15_speed.ipynb
              - api/benchmarks/16_trust.ipynb
      - section: Internals
        contents:
          - section: Attention
            contents:
              - api/attention/01_reference.ipynb
              - api/attention/02_torch_path.ipynb
              - api/attention/02_sparse_path.ipynb
              - api/attention/03_configs.ipynb
              - api/attention/04_tiles.ipynb
              - api/attention/05_forward.ipynb
              - api/attention/06_backward.ipynb
              - api/attention/07_launch.ipynb
              - api/attention/08_op.ipynb
              - api/attention/10_resources.ipynb
          - section: Order model
            contents:
              - api/order/01_statistics.ipynb
              - api/order/02_network.ipynb
              - api/order/03_dtoe.ipynb
              - api/order/04_peeling.ipynb
              - api/order/05_refinement.ipynb
              - api/order/06_pretrain.ipynb
          - section: SCM learner
            contents:
              - api/scm/01_transformer.ipynb
              - api/scm/02_training.ipynb
              - api/scm/03_lines.ipynb
              - api/scm/04_screening.ipynb
              - api/scm/05_problem.ipynb
              - api/scm/06_search.ipynb
              - api/scm/06_trials.ipynb
              - api/scm/07_noise.ipynb
              - api/scm/08_fixed_point.ipynb
              - api/scm/09_mechanisms.ipynb
              - api/scm/10_paper.ipynb
          - section: Tables
            contents:
              - api/table/00_table.ipynb
              - api/table/01_messages.ipynb
              - api/table/02_column.ipynb
              - api/table/03_intervention.ipynb
              - api/table/04_schema.ipynb
              - api/table/05_cells.ipynb
              - api/table/06_outliers.ipynb
              - api/table/07_collinearity.ipynb
              - api/table/08_describe.ipynb
              - api/table/09_read.ipynb
          - section: Estimator
            contents:
              - api/estimator/01_fitted.ipynb
              - api/estimator/02_stages.ipynb
              - api/estimator/03_resampling.ipynb
              - api/estimator/04_effects.ipynb
              - api/estimator/05_diagnostics.ipynb
              - api/estimator/06_report.ipynb
          - api/22_plot.ipynb
          - api/24_files.ipynb
          - api/25_basis.ipynb
          - api/26_reference.ipynb
          - api/30_demo.ipynb
      - section: Benchmarks
        contents:
          - benchmarks/00_protocol.ipynb
          - benchmarks/01_known_structure.ipynb
          - benchmarks/02_graphs.ipynb
          - benchmarks/03_counterfactuals.ipynb
          - benchmarks/04_triangle_simpson.ipynb
          - benchmarks/05_kernel.ipynb
          - benchmarks/06_order.ipynb
          - benchmarks/07_studies.ipynb
          - benchmarks/08_speed.ipynb
          - benchmarks/09_trust.ipynb
      - limits.ipynb
      - paper.ipynb
      - order_model.ipynb
      - contributing.ipynb
