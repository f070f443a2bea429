// `app.js MODEL` negates four floats three times. With PORT set, it does so once for each request.
const ort = require("onnxruntime-node");

ort.InferenceSession.create(process.argv[2]).then(async (session) => {
  const negated = async (value) => {
    const { y } = await session.run({ x: new ort.Tensor("float32", Array(4).fill(value), [4]) });
    return Array.from(y.data);
  };
  if (process.env.PORT) {
    const answer = async (_, response) => response.end(JSON.stringify(await negated(1.5)));
    require("http").createServer(answer).listen(process.env.PORT, "localhost");
  } else {
    for (const value of [1, 2, 3]) await negated(value);
  }
});
