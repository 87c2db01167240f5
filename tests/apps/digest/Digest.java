// SPDX-License-Identifier: MIT

import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.HexFormat;

/** The digest service over NIO selectors. A request ends with a half-close. */
class Digest {
	static final ByteBuffer input = ByteBuffer.allocate(1 << 16);

	static void serve(int port) throws Exception {
		var selector = Selector.open();
		var listener = ServerSocketChannel.open();
		listener.configureBlocking(false).register(selector, SelectionKey.OP_ACCEPT);
		listener.bind(new InetSocketAddress(port), 1024);
		System.out.println("listening");
		while (true) {
			for (var key : ready(selector)) {
				if (key.isAcceptable()) {
					listener.accept().configureBlocking(false).register(selector,
						SelectionKey.OP_READ, MessageDigest.getInstance("SHA-256"));
				} else {
					answer((SocketChannel) key.channel(), (MessageDigest) key.attachment());
				}
			}
		}
	}

	static void answer(SocketChannel channel, MessageDigest digest) throws Exception {
		if (channel.read(input.clear()) >= 0) {
			digest.update(input.flip());
			return;
		}
		var line = channel.socket().getInetAddress().getHostAddress() + " "
			+ HexFormat.of().formatHex(digest.digest()) + "\n";
		channel.write(ByteBuffer.wrap(line.getBytes()));
		channel.close();
	}

	static void ask(InetSocketAddress server, int clients) throws Exception {
		var payload = Files.readAllBytes(Path.of("payload"));
		var selector = Selector.open();
		for (int i = 0; i < clients; i++) {
			var channel = SocketChannel.open();
			channel.configureBlocking(false);
			var key = channel.register(selector, SelectionKey.OP_CONNECT, ByteBuffer.wrap(payload));
			if (channel.connect(server))
				key.interestOps(SelectionKey.OP_WRITE);
		}
		while (clients > 0) {
			for (var key : ready(selector)) {
				var channel = (SocketChannel) key.channel();
				var unsent = (ByteBuffer) key.attachment();
				if (key.isConnectable()) {
					if (channel.finishConnect())
						key.interestOps(SelectionKey.OP_WRITE);
				} else if (key.isWritable()) {
					channel.write(unsent);
					if (!unsent.hasRemaining()) {
						channel.shutdownOutput();
						key.interestOps(SelectionKey.OP_READ);
					}
				} else if (channel.read(input.clear()) >= 0) {
					System.out.write(input.array(), 0, input.position());
				} else {
					channel.close();
					clients--;
				}
			}
		}
	}

	static SelectionKey[] ready(Selector selector) throws Exception {
		selector.selectedKeys().clear();
		selector.select();
		return selector.selectedKeys().toArray(SelectionKey[]::new);
	}

	public static void main(String[] args) throws Exception {
		if (args[0].equals("serve")) {
			serve(Integer.parseInt(args[1]));
		} else {
			var server = new InetSocketAddress(args[1], Integer.parseInt(args[2]));
			for (int i = 0; i < Integer.parseInt(args[4]); i++)
				ask(server, Integer.parseInt(args[3]));
		}
	}
}
