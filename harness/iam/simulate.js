// Reads a list of simulations from standard input, and prints the result of each.
const { runSimulation } = require("@cloud-copilot/iam-simulate");

async function main() {
  const simulations = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
  const results = [];
  for (const simulation of simulations) {
    results.push(await runSimulation(simulation, {}));
  }
  console.log(JSON.stringify(results));
}

main();
