# Qwen beside early fusion, through a local Ollama: `ollama pull qwen2.5:7b`.
# Give the table with --data, and its columns with --target and --text.
name: qwen
predictors: [majority, early_fusion, qwen]
models:
  # To run it in process instead: --set models.qwen.server=null --set models.qwen.model=Qwen/Qwen2.5-7B-Instruct
  qwen: {kind: llm, model: "qwen2.5:7b", server: "http://127.0.0.1:11434/v1"}
decision: {predictor: qwen}
