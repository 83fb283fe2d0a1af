# The paper's whole line-up and all of its tables, for your own data.
# Give the table with --data, and its columns with --target and --text.
# It needs a local Ollama that holds both models. Their sizes are our choice.
name: paper-tables
recipe: paper
predictors: [majority, catboost, narrative, early_fusion, late_fusion, distilbert, gemma, qwen]
models:
  gemma: {kind: llm, model: "gemma3:4b", server: "http://127.0.0.1:11434/v1"}
  qwen: {kind: llm, model: "qwen2.5:7b", server: "http://127.0.0.1:11434/v1"}
decision: {predictor: late_fusion, coverage: 0.7, coverages: [1.0, 0.9, 0.8, 0.7]}
evaluation: {reference: early_fusion}
