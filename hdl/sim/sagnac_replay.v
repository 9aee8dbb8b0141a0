// Plays samples.bin through the correlator as fast as it will go. Not for synthesis.
// The file holds big-endian 32-bit words, Sagnac and phi-OTDR in turn. For each window, a line of
// results.txt gives the cycle in which its last pair went in, that of its result, and the result.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_replay #(
    parameter integer SAMPLE_WIDTH = 16,
    parameter integer WINDOW       = 10000,
    parameter integer MAX_LAG      = 128,
    parameter integer MULTIPLIERS  = 20
);
  // Far longer than the sweep, which is the longest that a working core goes without a transfer.
  localparam integer PATIENCE = 1000 * (MAX_LAG + 10);

  reg [22:0] min_peak, max_rival;
  reg [63:0] pair, next_pair, cycle = 0;
  reg [63:0] closed_at[0:3];
  reg clk = 0, rst = 1, offering = 0;
  integer samples, results, bytes_read, index = 0, sent = 0, received = 0, idle = 0;

  wire sagnac_ready, otdr_ready, result_valid;
  wire [127:0] result;
  wire accepted = offering && sagnac_ready && otdr_ready;

  sagnac_correlator #(
      .SAMPLE_WIDTH(SAMPLE_WIDTH), .WINDOW(WINDOW), .MAX_LAG(MAX_LAG), .MULTIPLIERS(MULTIPLIERS)
  ) core (
      .clk(clk), .rst(rst), .min_peak(min_peak), .max_rival(max_rival),
      .s_axis_sagnac_tdata(pair[32+:SAMPLE_WIDTH]), .s_axis_sagnac_tvalid(accepted),
      .s_axis_sagnac_tready(sagnac_ready),
      .s_axis_otdr_tdata(pair[0+:SAMPLE_WIDTH]), .s_axis_otdr_tvalid(accepted),
      .s_axis_otdr_tready(otdr_ready),
      .m_axis_result_tdata(result), .m_axis_result_tvalid(result_valid),
      .m_axis_result_tready(1'b1)
  );

  initial begin
    if (!$value$plusargs("min_peak=%d", min_peak)) $stop;
    if (!$value$plusargs("max_rival=%d", max_rival)) $stop;
    samples = $fopen("samples.bin", "rb");
    results = $fopen("results.txt", "w");
  end

  always #5 clk = !clk;

  always @(posedge clk) begin
    rst   <= 0;
    cycle <= cycle + 1;
    idle  <= accepted || result_valid ? 0 : idle + 1;

    // Without the $feof, Verilator 5.006 takes $fread for the only use of the file and drops it.
    if ((rst || accepted) && !$feof(samples)) begin
      bytes_read = $fread(next_pair, samples);
      offering <= bytes_read == 8;
      pair     <= next_pair;
    end
    if (accepted) begin
      index <= (index + 1) % WINDOW;
      if (index == WINDOW - 1) begin
        closed_at[sent%4] <= cycle;
        sent <= sent + 1;
      end
    end
    if (!rst && result_valid) begin
      $fdisplay(results, "%0d %0d %h", closed_at[received%4], cycle, result);
      received <= received + 1;
    end
    if (!rst && !offering && received == sent || idle > PATIENCE) begin
      $fclose(results);
      $finish;
    end
  end
endmodule

`default_nettype wire
