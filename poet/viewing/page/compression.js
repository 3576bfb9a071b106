// Decodes the base64 text of deflated bytes.
function decompressBytes(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const source = new ReadableStream({
    start(controller) {
      controller.enqueue(bytes);
      controller.close();
    },
  });
  return new Response(source.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}
