# One job for each box, since each has its own token and certificate. The rules and the dashboard
# take every job whose name starts with `fracas`.
rule_files: [rules.yaml]
global:
  scrape_interval: 15s
  evaluation_interval: 15s
scrape_configs:
  - job_name: fracas-gatehouse
    scheme: https
    # From `fracas user token prometheus`, and the box's data folder.
    authorization: { credentials_file: gatehouse.token }
    tls_config: { ca_file: gatehouse.pem, server_name: localhost }
    static_configs: [{ targets: ["192.0.2.2:8470"] }]
