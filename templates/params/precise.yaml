# A named set of parameters: llmeval run params=precise,creative
temperature: 0
