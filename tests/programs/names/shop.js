// Blocks in JavaScript functions. Each line of input names a new function to block in.
const fs = require("fs");

function waitForCustomer() {
    const line = Buffer.alloc(100);
    fs.writeSync(1, "ready\n");
    return line.toString("utf8", 0, fs.readSync(0, line)).trim();
}

function openTill() {
    return waitForCustomer();
}

for (let name = openTill(); name; )
    name = eval(`(function ${name}() { return waitForCustomer(); })`)();
