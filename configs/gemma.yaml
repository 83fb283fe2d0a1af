# Gemma beside early fusion, through a local Ollama: `ollama pull gemma3:4b`.
# Give the table with --data, and its columns with --target and --text.
name: gemma
predictors: [majority, early_fusion, gemma]
models:
  # To run it in process instead: --set models.gemma.server=null --set models.gemma.model=google/gemma-3-4b-it
  gemma: {kind: llm, model: "gemma3:4b", server: "http://127.0.0.1:11434/v1"}
decision: {predictor: gemma}
