package gate

const envLabel = "Sets variables"
