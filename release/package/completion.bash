source <(lifeboat completion bash)
