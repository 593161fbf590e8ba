# SQS and SNS clients, a Temporal server, and Valkey as the benchmark's peer.
ensure_conda conda opentofu=1.11.5 terraform-provider-aws=6.46.0 valkey-server=9.1.0
ensure_conda temporal temporalio-cli=1.7.0
ensure_python python tests/sqs_clients/requirements.txt
ensure_python python-query tests/sqs_clients/requirements-query.txt
ensure_node node tests/sqs_clients
