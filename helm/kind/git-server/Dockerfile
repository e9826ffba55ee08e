# A Git host for the demo only: it has one repository, to which anybody may push.
FROM debian:13-slim
RUN apt-get update && apt-get install -y --no-install-recommends git lighttpd && rm -rf /var/lib/apt/lists/* && \
    git init --bare --initial-branch=main /srv/git/config.git && \
    git -C /srv/git/config.git config http.receivepack true && \
    chown -R 65532:65532 /srv/git
COPY lighttpd.conf /etc/lighttpd/git.conf
USER 65532:65532
CMD ["/usr/sbin/lighttpd", "-D", "-f", "/etc/lighttpd/git.conf"]
